//! Tick files and captures in, paced Tickwire messages out.
//!
//! A [`Reader`] finds a file's format from its content and gives exact prices and true times. A
//! [`Pacer`] says when each message is due.
//!
//! ```
//! use tickwire_replay::Reader;
//!
//! let file = "TradingDay,InstrumentID,UpdateTime,UpdateMillisec,LastPrice
//! 20240617,m2409,21:00:00,500,3667.3999999999996
//! ";
//! let tick = Reader::builder().read("dce.csv", file.as_bytes())?.ticks().next().unwrap()?;
//! assert_eq!(tick.last.to_string(), "3667.4");
//! // Monday's trading day starts on Friday evening.
//! assert_eq!(tickwire_replay::utc(tick.time_ns).to_string(), "2024-06-14T13:00:00.500000000Z");
//! # Ok::<(), tickwire_replay::Error>(())
//! ```

#![forbid(unsafe_code)]

mod ahead;
mod archive;
mod capture;
mod databento;
mod error;
mod generate;
mod input;
mod pace;
mod packets;
mod read;
mod record;
mod replay;
mod status;
mod table;
mod time;

pub use capture::{Capture, Recorded};
pub use error::Error;
pub use generate::Generator;
pub use pace::{Pace, Pacer};
pub use read::{Reader, ReaderBuilder};
pub use record::{Body, Record};
pub use replay::{Replay, Report};
pub use status::Status;
pub use table::{CsvWriter, DecimalMark};
pub use time::{DateOrder, Subsecond, TimeFormat, utc};
