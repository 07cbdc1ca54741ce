//! Days, zones and the ways in which files write a time.

mod day;
mod text;
mod zone;

pub(crate) use day::{DAY, Day, HOUR, MINUTE, SECOND_NS};
pub use text::{DateOrder, Subsecond, TimeFormat};
pub(crate) use text::{Moment, Parsed, Problem, Repeated, Suffix, TimeReader, read_date};
pub(crate) use zone::Zone;
pub use zone::utc;
