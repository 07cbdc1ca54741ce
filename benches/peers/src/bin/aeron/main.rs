//! Aeron's side of each comparison: subjects `ipc` and `udp`.

mod session;

use anyhow::Result;
use session::Session;
use tickwire_harness::message::{self, STOP};
use tickwire_harness::timing;
use tickwire_harness::{Job, Task, with_size};

/// Fragments a poll. Aeron's own throughput sample takes this many.
const STREAM_LIMIT: usize = 256;

fn main() -> Result<()> {
    let job = Job::from_arguments()?;
    with_size!(job, run(&job))
}

fn run<const N: usize>(job: &Job) -> Result<()> {
    let session = Session::open(job)?;
    let send = |number| session.send(N, |bytes| message::write::<N>(bytes, number));
    match (job.task, job.is_near) {
        (Task::Stream, true) => timing::send_stream(job, |number, _| send(number))?,
        (Task::Stream, false) => timing::receive_stream(job, |tally| {
            session.poll(STREAM_LIMIT, |bytes| tally.note(message::read::<N>(bytes)));
        })?,
        (_, true) => timing::round_trips(job, |step| {
            let mut echo = message::DAMAGED;
            let is_sent = step.map(send).is_some();
            while session.poll(1, |bytes| echo = message::read::<N>(bytes)) == 0 && is_sent {}
            echo
        })?,
        (_, false) => {
            job.pin()?;
            let mut number = 0;
            while number != STOP {
                session.poll(1, |bytes| {
                    number = message::read::<N>(bytes);
                    send(number);
                });
            }
        }
    }
    session.close();
    Ok(())
}
