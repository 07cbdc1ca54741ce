//! Aeron's side of each comparison: subjects `ipc`, `ipc-defaults`, `ipc-batched` and `udp`.

mod session;

use std::ops::Range;

use anyhow::Result;
use session::Session;
use tickwire_harness::message;
use tickwire_harness::timing;
use tickwire_harness::{Job, Task, with_size};

struct End<'a, const N: usize>(&'a Session);

impl<const N: usize> End<'_, N> {
    #[inline(always)]
    fn poll_with(&self, on_number: impl FnOnce(u64)) {
        let mut on_number = Some(on_number);
        let on_message =
            |bytes: &[u8]| on_number.take().map_or((), |it| it(message::read::<N>(bytes)));
        self.0.poll(1, on_message);
    }
}

impl<const N: usize> timing::Near for End<'_, N> {
    #[inline(always)]
    fn send(&mut self, number: u64) {
        self.0.send(N, |bytes| message::write::<N>(bytes, number));
    }

    #[inline(always)]
    fn poll(&mut self) -> Option<u64> {
        let mut echo = None;
        self.poll_with(|number| echo = Some(number));
        echo
    }
}

/// Sends a stream with [`timing::BATCH`] messages in each frame, and nothing between them.
struct Batches<'a, const N: usize>(&'a Session);

impl<const N: usize> timing::Sender for Batches<'_, N> {
    #[inline(always)]
    fn send_burst(&mut self, numbers: Range<u64>) {
        for first in numbers.clone().step_by(timing::BATCH) {
            self.0.send(N * timing::BATCH.min((numbers.end - first) as usize), |frame| {
                for (bytes, number) in frame.chunks_exact_mut(N).zip(first..) {
                    message::write::<N>(bytes, number);
                }
            });
        }
    }
}

fn main() -> Result<()> {
    let job = Job::from_arguments()?;
    with_size!(job, run(&job))
}

fn run<const N: usize>(job: &Job) -> Result<()> {
    let session = Session::open(job)?;
    let mut end = End::<N>(&session);
    let is_batched = job.subject == "ipc-batched";
    match (job.task, job.is_near) {
        (Task::Stream, true) if is_batched => {
            timing::send_stream(job, &mut Batches::<N>(&session))?
        }
        (Task::Stream, false) if is_batched => timing::receive_stream(job, |tally| {
            session.poll(timing::STREAM_LIMIT / timing::BATCH, |frame| {
                frame.chunks_exact(N).for_each(|bytes| tally.note(message::read::<N>(bytes)));
            });
        })?,
        (Task::Stream, true) => timing::send_stream(job, &mut end)?,
        (Task::Stream, false) => timing::receive_stream(job, |tally| {
            session.poll(timing::STREAM_LIMIT, |bytes| tally.note(message::read::<N>(bytes)));
        })?,
        (_, true) => timing::round_trips(job, &mut end)?,
        (_, false) => timing::echo(job, || {
            let mut answered = None;
            end.poll_with(|number| {
                session.send(N, |bytes| message::write::<N>(bytes, number));
                answered = Some(number);
            });
            Ok(answered)
        })?,
    }
    session.close();
    Ok(())
}
