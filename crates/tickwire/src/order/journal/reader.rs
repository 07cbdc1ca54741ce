//! Reads a journal from outside its gateway.

use std::path::{Path, PathBuf};

use zerocopy::FromBytes;

use super::cursor::Cursor;
use super::folder::last_segment;
use super::record::{NO_SESSION, Record, kind};
use super::{JournalEntry, TornTail};
use crate::Error;
use crate::order::OrderError;
use crate::order::protocol::Name;

/// Reads a journal's entries in order. It changes nothing, and a gateway may be writing meanwhile.
///
/// ```no_run
/// let mut reader = tickwire::order::JournalReader::open("/var/lib/gateway", 1)?;
/// while reader.poll(1024, |entry| println!("{entry:?}"))? > 0 {}
/// # Ok::<(), tickwire::Error>(())
/// ```
#[derive(Debug)]
pub struct JournalReader {
    pub(crate) cursor: Cursor,
    from: u64,
    names: Names,
}

/// Sessions' names by number. Each is in the session's first login, which may be far back.
#[derive(Debug)]
struct Names {
    known: Vec<Name>,
    folder: PathBuf,
    search: Option<Cursor>,
}

impl Names {
    fn note(known: &mut Vec<Name>, record: Record<'_>) {
        if record.head.kind == kind::LOGIN && usize::from(record.head.session.get()) == known.len()
        {
            known.extend(Name::read_from_prefix(record.payload).ok().map(|(name, _)| name));
        }
    }

    fn of(&mut self, record: Record<'_>) -> Result<Name, Error> {
        let session = record.head.session.get();
        Self::note(&mut self.known, record);
        while session != NO_SESSION && usize::from(session) >= self.known.len() {
            let search = match &mut self.search {
                Some(search) => search,
                none => none.insert(Cursor::open(&self.folder, 1)?),
            };
            if !search.has_next()? {
                return Err(search.damage_in_the_middle());
            }
            Self::note(&mut self.known, search.take()?);
        }
        Ok(self.known.get(usize::from(session)).copied().unwrap_or_default())
    }
}

impl JournalReader {
    /// Opens the journal in `folder`, at the first entry whose sequence is at least `from`.
    ///
    /// # Errors
    /// The folder holds no journal, or one that is damaged or of a newer version.
    pub fn open(folder: impl AsRef<Path>, from: u64) -> Result<Self, Error> {
        let folder = folder.as_ref().to_owned();
        if last_segment(&folder)? == 0 {
            return Err(OrderError::NoJournal { folder }.into());
        }
        let cursor = Cursor::open_near(&folder, from)?;
        Ok(Self { cursor, from, names: Names { known: vec![], folder, search: None } })
    }

    /// Delivers up to `limit` entries, and returns how many. It reads files, so it may block.
    /// It returns 0 where the good records end: [`check_end`](Self::check_end) says why they do.
    ///
    /// # Errors
    /// A file is missing, is out of sequence or cannot be read.
    pub fn poll(
        &mut self,
        limit: usize,
        mut handler: impl FnMut(JournalEntry<'_>),
    ) -> Result<usize, Error> {
        let mut delivered = 0;
        while delivered < limit
            && self.offer(|record, name| {
                JournalEntry::of(record, name.as_str())
                    .map(&mut handler)
                    .inspect(|()| delivered += 1);
                true
            })?
        {}
        Ok(delivered)
    }

    /// Offers the next record to `take`, and moves on if it is taken or is before the first that
    /// was asked for. Returns whether it moved on.
    pub(crate) fn offer(
        &mut self,
        take: impl FnOnce(Record<'_>, &Name) -> bool,
    ) -> Result<bool, Error> {
        if !self.cursor.has_next()? {
            return Ok(false);
        }
        let record = self.cursor.peek();
        if record.head.sequence.get() < self.from {
            Names::note(&mut self.names.known, record);
        } else if !take(record, &self.names.of(record)?) {
            return Ok(false);
        }
        self.cursor.take().map(|_| true)
    }

    /// Tells this journal from any other.
    pub(crate) fn journal_id(&self) -> u64 {
        self.cursor.segment.journal
    }

    /// Looks at what follows the entries, once [`poll`](Self::poll) has returned 0.
    /// A gateway that is running may be caught in the middle of a record, which looks torn.
    ///
    /// # Errors
    /// [`OrderError::JournalDamaged`] if a bad record has good ones after it.
    pub fn check_end(&mut self) -> Result<Option<TornTail>, Error> {
        let beyond = self.cursor.look_beyond()?;
        if self.cursor.has_next()? {
            return Ok(None);
        }
        if beyond.has_records {
            return Err(self.cursor.damage_in_the_middle());
        }
        Ok(TornTail::find(&self.cursor, &beyond))
    }
}
