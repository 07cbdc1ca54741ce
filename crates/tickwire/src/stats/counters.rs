//! Declares an endpoint's counters once: the live cells, the public copy and their descriptions.

use std::sync::atomic::Ordering::Relaxed;

use tickwire_shm::{View, Word, Words};

/// One live counter. It has one writer, so an update is a plain load and store.
#[derive(Debug)]
pub(crate) struct Counter(Word);

impl Counter {
    /// Takes the next word. A board has one for each definition.
    pub(crate) fn next(words: &Words, index: &mut usize) -> Self {
        *index += 1;
        Self(words.word(*index - 1).expect("a board has a word for each counter"))
    }

    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub(crate) fn set(&mut self, value: u64) {
        self.0.store(value, Relaxed);
    }

    #[inline]
    pub(crate) fn add(&mut self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }
}

pub(crate) struct Definition {
    pub(crate) name: &'static str,
    /// `gauge` if the value can fall, and otherwise empty.
    pub(crate) kind: &'static str,
    pub(crate) help: &'static str,
}

/// What [`counters!`] implements for the public copy.
pub(crate) trait Counters {
    const DEFINITIONS: &'static [Definition];

    fn read(view: &View) -> Self;
}

/// Builds the live cells of the counters `C`.
pub(crate) trait Cells<C> {
    fn on(words: &Words) -> Self;
}

/// Declares a public struct of `u64`s, and a crate-private twin of [`Counter`]s with the same
/// fields. Each field's doc comment is its help text in `tickwire stat`.
macro_rules! counters {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident, $live:ident {
        $($(#[doc = $doc:literal])+ $field:ident $(: $kind:ident)?,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        $visibility struct $name {
            $($(#[doc = $doc])+ $visibility $field: u64,)+
        }

        #[derive(Debug)]
        pub(crate) struct $live {
            $(pub(crate) $field: $crate::stats::Counter,)+
        }

        impl $crate::stats::Counters for $name {
            const DEFINITIONS: &'static [$crate::stats::Definition] = &[$($crate::stats::Definition {
                name: stringify!($field),
                kind: concat!($(stringify!($kind))?),
                help: concat!($($doc),+),
            },)+];

            fn read(view: &tickwire_shm::View) -> Self {
                let mut values = view.iter();
                Self { $($field: values.next().unwrap_or(0),)+ }
            }
        }

        impl $crate::stats::Cells<$name> for $live {
            fn on(words: &tickwire_shm::Words) -> Self {
                let mut index = 0;
                Self { $($field: $crate::stats::Counter::next(words, &mut index),)+ }
            }
        }
    };
}

pub(crate) use counters;
