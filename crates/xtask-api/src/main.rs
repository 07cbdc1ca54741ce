//! Prints the public API in a rustdoc JSON file, one item a line.
//!
//! It is a program of its own so that `cargo xtask demo` does not have to build its dependencies.

use anyhow::{Context, Result};
use public_api::PublicItem;

/// Traits that the compiler implements by itself, and that Tickwire makes no promise about.
const UNPROMISED: [&str; 6] =
    ["Freeze", "RefUnwindSafe", "StructuralPartialEq", "Unpin", "UnsafeUnpin", "UnwindSafe"];

fn main() -> Result<()> {
    let file = std::env::args().nth(1).context("usage: xtask-api RUSTDOC_JSON_FILE")?;
    let api = public_api::Builder::from_rustdoc_json(&file).omit_blanket_impls(true).build();
    let api = api.with_context(|| {
        format!("cannot read {file}: the listing is made with Rust 1.95, whose format it knows")
    })?;

    // A trait decides its own methods, so the line for the `impl` says all that there is to say.
    let trait_impls: Vec<_> = api.items().filter(|item| implemented(item).is_some()).collect();
    let is_trait_method = |item: &PublicItem| {
        item.to_string().contains("fn ")
            && trait_impls.iter().any(|parent| item.parent_id() == Some(parent.id()))
    };
    for item in api.items().filter(|item| !is_trait_method(item)) {
        if !implemented(item).is_some_and(|name| UNPROMISED.contains(&name.as_str())) {
            println!("{}", without_files(&item.to_string()));
        }
    }
    Ok(())
}

/// The last part of the trait's name, if `item` implements a trait.
fn implemented(item: &PublicItem) -> Option<String> {
    let line = item.to_string();
    let (name, _) = line.strip_prefix("impl")?.split_once(" for ")?;
    name.rsplit("::").next().map(str::to_owned)
}

/// Rustdoc names a type by the file that defines it. Tickwire's public modules are one level deep,
/// so deeper ones are left out, and moving a file changes no line.
fn without_files(line: &str) -> String {
    let is_path = |c: char| c.is_alphanumeric() || "_:".contains(c);
    let shorten = |word: &str| {
        let mut parts: Vec<_> = word.split("::").collect();
        let first_type = parts.iter().position(|part| part.starts_with(char::is_uppercase));
        if let Some(end @ 3..) = first_type.filter(|_| word.starts_with("tickwire")) {
            parts.drain(2..end);
        }
        parts.join("::")
    };
    line.split_inclusive(|c| !is_path(c)).map(shorten).collect()
}
