//! Runs the FIX engine on a thread of its own. Everything that it learns goes to the gateway's
//! thread as an [`Event`], and no message leaves until its MsgSeqNum is in the journal.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::thread::JoinHandle;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use quickfix_tokio::tags::{self, msg_type};
use quickfix_tokio::{
    Application, ApplicationError, DoNotSend, Engine, Log, LogFactory, Message, MessageStore,
    MessageStoreFactory, Result, SessionId,
};
use tokio::sync::{mpsc, oneshot};

use crate::FixSettings;
use crate::outbound::{CL_ORD_ID, STATUS_REQUEST, log_in};
use crate::saved::Numbers;

/// How many messages may wait in each direction.
const QUEUE_LEN: usize = 1024;

pub(crate) enum Event {
    LoggedOn,
    LoggedOut,
    /// The counterpart's next message.
    Received(Message),
    /// Every message before this MsgSeqNum has been passed on.
    Expecting(u64),
    /// A message is about to leave, if the reply is true. A request has its ClOrdID.
    Sending {
        number: u64,
        cl_ord_id: Option<String>,
        reply: oneshot::Sender<bool>,
    },
    /// Both numbers went back to 1 at this time, in seconds since 1970.
    Reset(i64),
    /// The counterpart has had messages that the journal knows nothing of.
    Outrun,
}

/// The gateway's end. Dropping it logs out.
pub(crate) struct Session {
    pub(crate) events: mpsc::Receiver<Event>,
    pub(crate) outbox: mpsc::Sender<Message>,
    start: Option<oneshot::Sender<Numbers>>,
    /// Last, so that it is joined after the channels have closed.
    _thread: Joined,
}

struct Joined(Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        let _ = self.0.take().map(JoinHandle::join);
    }
}

impl Session {
    /// Starts the thread, which connects once it is given its numbers.
    pub(crate) fn spawn(settings: FixSettings) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let ((to_gateway, events), (outbox, from_gateway)) =
            (mpsc::channel(QUEUE_LEN), mpsc::channel(QUEUE_LEN));
        let (start, numbers) = oneshot::channel();
        let thread = std::thread::Builder::new().name("tickwire-fix".into()).spawn(move || {
            tickwire::thread::unpin();
            let Ok(numbers) = numbers.blocking_recv() else { return };
            let bridge = Bridge::new(settings, numbers, to_gateway);
            if let Err(error) = runtime.block_on(run(bridge, from_gateway)) {
                tracing::error!("FIX: {error}");
            }
        })?;
        Ok(Self { events, outbox, start: Some(start), _thread: Joined(Some(thread)) })
    }

    pub(crate) fn start(&mut self, numbers: Numbers) {
        let _ = self.start.take().map(|start| start.send(numbers));
    }
}

async fn run(bridge: Bridge, mut outbox: mpsc::Receiver<Message>) -> Result<()> {
    let (settings, bridge) = (bridge.0.settings.engine.clone(), Arc::new(bridge));
    let engine = Engine::start(&settings, bridge.clone(), bridge, Arc::new(Logger)).await?;
    if let Some(session) = engine.sessions().next() {
        while let Some(message) = outbox.recv().await {
            // The gateway's thread knows of a message that it has stopped.
            let _ = session.send(message).await;
        }
    }
    engine.stop().await;
    Ok(())
}

/// The engine's application, and its store, which keeps no messages.
#[derive(Clone)]
struct Bridge(Arc<Shared>);

struct Shared {
    settings: FixSettings,
    events: mpsc::Sender<Event>,
    outgoing: AtomicU64,
    incoming: AtomicU64,
    since: AtomicI64,
    /// The engine counts a Logout even if it is out of sequence, which would skip a missed message.
    skips_count: AtomicBool,
}

impl Bridge {
    fn new(settings: FixSettings, numbers: Numbers, events: mpsc::Sender<Event>) -> Self {
        let (outgoing, incoming) = (numbers.outgoing.into(), numbers.incoming.into());
        let (since, skips_count) = (numbers.since.into(), false.into());
        Self(Arc::new(Shared { settings, events, outgoing, incoming, since, skips_count }))
    }

    async fn tell(&self, event: Event) {
        let _ = self.0.events.send(event).await;
    }

    async fn may_send(&self, message: &Message) -> bool {
        let (number, (reply, answer)) = (message.seq_num().unwrap_or(0), oneshot::channel());
        let is_query = message.msg_type().is_ok_and(|it| it == STATUS_REQUEST);
        let cl_ord_id = message.body.get_string(CL_ORD_ID).ok().filter(|_| !is_query);
        self.tell(Event::Sending { number, cl_ord_id, reply }).await;
        answer.await == Ok(true)
    }
}

#[async_trait]
impl Application for Bridge {
    async fn on_logon(&self, _: &SessionId) {
        self.tell(Event::LoggedOn).await;
    }

    async fn on_logout(&self, _: &SessionId) {
        self.tell(Event::LoggedOut).await;
    }

    async fn to_admin(&self, message: &mut Message, _: &SessionId) {
        if message.msg_type().is_ok_and(|it| it == msg_type::LOGON) {
            log_in(message, &self.0.settings);
        }
        self.may_send(message).await;
    }

    async fn to_app(
        &self,
        message: &mut Message,
        _: &SessionId,
    ) -> std::result::Result<(), DoNotSend> {
        if self.may_send(message).await { Ok(()) } else { Err(DoNotSend) }
    }

    async fn from_admin(
        &self,
        message: &Message,
        id: &SessionId,
    ) -> std::result::Result<(), ApplicationError> {
        if message.msg_type().is_ok_and(|it| it == msg_type::LOGOUT) {
            let is_next = message.seq_num().is_ok_and(|it| it == self.next_target_seq_num());
            self.0.skips_count.store(!is_next, Relaxed);
            let text = message.body.get_string(tags::TEXT).unwrap_or_default();
            tracing::warn!("FIX: the counterpart logged out, saying {text:?}");
            // FIX recommends these words. They follow a loss of the journal's newest records.
            let rest = text.split_once("too low, expecting ").map(|(_, rest)| rest);
            if let Some(expected) = rest.and_then(|it| it.split(' ').next()?.parse::<u32>().ok()) {
                self.0.outgoing.fetch_max(expected.into(), Relaxed);
                self.tell(Event::Outrun).await;
            }
        }
        self.from_app(message, id).await
    }

    async fn from_app(
        &self,
        message: &Message,
        _: &SessionId,
    ) -> std::result::Result<(), ApplicationError> {
        self.tell(Event::Received(message.clone())).await;
        Ok(())
    }
}

impl MessageStoreFactory for Bridge {
    fn create(&self, _: &SessionId) -> Result<Box<dyn MessageStore>> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl MessageStore for Bridge {
    fn next_sender_seq_num(&self) -> u64 {
        self.0.outgoing.load(Relaxed)
    }

    fn next_target_seq_num(&self) -> u64 {
        self.0.incoming.load(Relaxed)
    }

    async fn incr_next_sender_seq_num(&mut self) -> Result<()> {
        self.set_next_sender_seq_num(self.next_sender_seq_num() + 1).await
    }

    async fn incr_next_target_seq_num(&mut self) -> Result<()> {
        let step = u64::from(!self.0.skips_count.swap(false, Relaxed));
        self.set_next_target_seq_num(self.next_target_seq_num().saturating_add(step)).await
    }

    async fn set_next_sender_seq_num(&mut self, next: u64) -> Result<()> {
        self.0.outgoing.store(next, Relaxed);
        Ok(())
    }

    async fn set_next_target_seq_num(&mut self, next: u64) -> Result<()> {
        self.0.incoming.store(next, Relaxed);
        self.tell(Event::Expecting(next)).await;
        Ok(())
    }

    fn creation_time(&self) -> DateTime<Utc> {
        DateTime::from_timestamp(self.0.since.load(Relaxed), 0).unwrap_or_default()
    }

    async fn save_message(&mut self, _: u64, _: &[u8]) -> Result<()> {
        Ok(())
    }

    async fn get_messages(&mut self, _: u64, _: u64) -> Result<Vec<(u64, Vec<u8>)>> {
        Ok(vec![])
    }

    async fn refresh(&mut self) -> Result<()> {
        Ok(())
    }

    async fn reset(&mut self) -> Result<()> {
        let now = Utc::now().timestamp();
        self.0.outgoing.store(1, Relaxed);
        self.0.incoming.store(1, Relaxed);
        self.0.since.store(now, Relaxed);
        self.tell(Event::Reset(now)).await;
        Ok(())
    }
}

/// Logs the engine's events, and not its messages, since a Logon holds the password.
struct Logger;

impl LogFactory for Logger {
    fn create(&self, _: &SessionId) -> Result<Box<dyn Log>> {
        Ok(Box::new(Self))
    }
}

impl Log for Logger {
    fn on_incoming(&mut self, _: &[u8]) {}

    fn on_outgoing(&mut self, _: &[u8]) {}

    fn on_event(&mut self, event: &str) {
        tracing::info!("FIX: {event}");
    }
}
