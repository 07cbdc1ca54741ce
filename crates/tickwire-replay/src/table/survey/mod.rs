//! Proves from a table's first rows what one cell alone cannot show, or refuses the table.

mod meaning;
mod reading;
mod sample;
mod times;

pub(super) use reading::{Survey, survey};
