//! HdrHistogram's interval log. Values are nanoseconds, and each line's maximum is milliseconds,
//! as its tools assume.

use std::fs::File;
use std::io;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};
use tickwire::latency::Histogram;

use super::{Series, to_hdr};

const INTERVAL: Duration = Duration::from_secs(1);

/// Writes intervals until the sender of `ended` is dropped.
pub(super) fn write(mut file: File, series: &[Series], ended: &Receiver<()>) -> io::Result<()> {
    let (start, mut serializer) = (Instant::now(), V2DeflateSerializer::new());
    let now = SystemTime::now();
    let mut log = IntervalLogWriterBuilder::new()
        .add_comment("[Histogram log format version 1.3]")
        .with_start_time(now)
        .with_base_time(now)
        .with_max_value_divisor(1e6)
        .begin_log_with(&mut file, &mut serializer)?;
    let (mut from, mut earlier) = (Duration::ZERO, vec![Histogram::default(); series.len()]);
    loop {
        let is_last = ended.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout);
        let until = start.elapsed();
        for (it, earlier) in series.iter().zip(&mut earlier) {
            let (now, tag) = ((it.read)(), Tag::new(it.name).filter(|_| series.len() > 1));
            log.write_histogram(&to_hdr(&now.since(earlier)), from, until - from, tag)
                .map_err(|cause| io::Error::other(cause.to_string()))?;
            *earlier = now;
        }
        if is_last {
            return Ok(());
        }
        from = until;
    }
}
