//! Why a file could not be read, replayed or recorded.

/// Why a file could not be read, replayed or recorded.
///
/// The message holds the whole cause. Where it advises a flag of the `tickwire` program, the
/// builder has a method of the same name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file as a whole cannot be used.
    #[error("{file}: {problem}")]
    #[non_exhaustive]
    File {
        /// The file's name.
        file: String,
        /// What is wrong, and what to do.
        problem: String,
    },
    /// A row of a table is broken or ambiguous.
    #[error("{file}, line {line}{}: {problem}", in_column(column))]
    #[non_exhaustive]
    Row {
        /// The file's name.
        file: String,
        /// The line, counted from 1.
        line: u64,
        /// The column's number and header, if one cell is at fault.
        column: Option<String>,
        /// What is wrong, and what to do.
        problem: String,
    },
    /// An option has a value that cannot be used.
    #[error("bad --{name}: {problem}")]
    #[non_exhaustive]
    Option {
        /// The option's flag, without its dashes.
        name: &'static str,
        /// The value and what would be right.
        problem: String,
    },
    /// The feed failed.
    #[error(transparent)]
    Feed(#[from] tickwire::Error),
}

impl Error {
    pub(crate) fn option(name: &'static str, problem: impl Into<String>) -> Self {
        Self::Option { name, problem: problem.into() }
    }
}

fn in_column(column: &Option<String>) -> String {
    column.as_ref().map_or_else(String::new, |column| format!(", column {column}"))
}

/// `text` with its control characters escaped, so that a terminal shows them and does not act.
pub(crate) fn printable(text: &str) -> String {
    let show = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(show).collect()
}
