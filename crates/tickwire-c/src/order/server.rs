//! The answering end of plain requests.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::time::Duration;

use tickwire::order::{ClientId, Responder, Server, ServerEvent, Ticket};

use crate::boundary::{
    CText, EventText, Growing, Handle, NO_TEXT, call, configure, create, free, given, put,
    read_options, tw_bytes, tw_status,
};
use crate::feed::{filler, tw_writer};
use crate::monitor::tw_monitor;

/// Answers the requests of any number of clients.
pub struct tw_server(Handle<Server, Responder>);

/// A server's options. Zero keeps a default.
#[repr(C)]
pub struct tw_server_options {
    size: usize,
    max_clients: usize,
    /// How often a poll shows that this side is alive. The peer drops it after six silent intervals.
    keepalive_ns: u64,
}

// SAFETY: it starts with its size, and holds only integers.
unsafe impl Growing for tw_server_options {}

/// What is needed to answer one request, at once or later.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tw_ticket {
    /// A number that no other connection to this server has.
    client: u64,
    /// The id that the client has for the request.
    id: u64,
}

/// What a server's event says.
#[repr(u32)]
pub enum tw_server_event_kind {
    /// An event that has no kind of its own. Its `text` says what happened.
    TW_SERVER_OTHER = 0,
    /// A client asks `payload`. Answer it with `ticket`.
    TW_SERVER_REQUEST = 1,
    /// `ticket.client` has connected.
    TW_SERVER_CONNECTED = 2,
    /// The connection of `ticket.client` has ended, and its tickets are void.
    TW_SERVER_DISCONNECTED = 3,
}

use tw_server_event_kind::*;

/// A server's event. A field that its kind does not name is 0.
#[repr(C)]
pub struct tw_server_event {
    kind: tw_server_event_kind,
    ticket: tw_ticket,
    payload: tw_bytes,
    /// The event in words, for a log. It is empty for a request.
    text: *const c_char,
}

/// Takes a server's event. It may reply, send and disconnect.
pub type tw_server_handler = Option<extern "C" fn(context: *mut c_void, event: &tw_server_event)>;

#[inline(always)]
fn deliver(event: ServerEvent<'_>, handler: impl FnOnce(&tw_server_event)) {
    let ServerEvent::Request { ticket, payload, .. } = event else {
        return deliver_rare(event, handler);
    };
    let ticket = tw_ticket { client: ticket.client().bits(), id: ticket.id() };
    let payload = tw_bytes::lend(payload);
    handler(&tw_server_event { kind: TW_SERVER_REQUEST, ticket, payload, text: NO_TEXT });
}

#[cold]
fn deliver_rare(event: ServerEvent<'_>, handler: impl FnOnce(&tw_server_event)) {
    let (kind, client) = match event {
        ServerEvent::Connected { client, .. } => (TW_SERVER_CONNECTED, client.bits()),
        ServerEvent::Disconnected { client, .. } => (TW_SERVER_DISCONNECTED, client.bits()),
        _ => (TW_SERVER_OTHER, 0),
    };
    let (ticket, text) = (tw_ticket { client, id: 0 }, EventText::of(format_args!("{event:?}")));
    handler(&tw_server_event { kind, ticket, payload: tw_bytes::lend(b""), text: text.as_ptr() });
}

/// Listens at `url`. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_server_open(
    url: CText,
    options: *const tw_server_options,
    out: Option<&mut MaybeUninit<*mut tw_server>>,
) -> tw_status {
    create(out, || {
        // SAFETY: C promises that the struct has its size.
        let it = unsafe { read_options(options) }?;
        let mut builder = Server::builder();
        configure!(builder {
            it.max_clients != 0 => max_clients(it.max_clients),
            it.keepalive_ns != 0 => keepalive(Duration::from_nanos(it.keepalive_ns)),
        });
        Ok(tw_server(Handle::new(builder.open(url.get("url")?)?)))
    })
}

/// Accepts clients, sends keepalives and delivers up to `limit` events. `count`, which may be null,
/// gets how many there were.
#[unsafe(no_mangle)]
#[must_use]
pub extern "C" fn tw_server_poll(
    server: Option<&tw_server>,
    limit: usize,
    handler: tw_server_handler,
    context: *mut c_void,
    count: Option<&mut MaybeUninit<usize>>,
) -> tw_status {
    call(|| {
        let (server, handler) = (&given(server, "server")?.0, given(handler, "handler")?);
        let on_event = |event: ServerEvent<'_>, responder: &mut Responder| {
            server.lending(responder, || deliver(event, |event| handler(context, event)));
        };
        put(count, server.with(|it| it.poll(limit, on_event))??);
        Ok(())
    })
}

/// Answers a request.
#[unsafe(no_mangle)]
#[must_use]
pub extern "C" fn tw_server_reply(
    server: Option<&tw_server>,
    ticket: tw_ticket,
    payload: tw_bytes,
) -> tw_status {
    call(|| {
        let (server, payload) = (&given(server, "server")?.0, payload.get("payload")?);
        let ticket = Ticket::new(ClientId::from_bits(ticket.client), ticket.id);
        Ok(server
            .either(|it| it.try_reply(ticket, payload), |it| it.try_reply(ticket, payload))??)
    })
}

/// As `tw_server_reply`, with a payload that `writer` writes in place.
#[unsafe(no_mangle)]
#[must_use]
pub extern "C" fn tw_server_reply_with(
    server: Option<&tw_server>,
    ticket: tw_ticket,
    len: usize,
    writer: tw_writer,
    context: *mut c_void,
) -> tw_status {
    call(|| {
        let (server, fill) = (&given(server, "server")?.0, filler(writer, context)?);
        let ticket = Ticket::new(ClientId::from_bits(ticket.client), ticket.id);
        Ok(server.either(
            |it| it.try_reply_with(ticket, len, fill),
            |it| it.try_reply_with(ticket, len, fill),
        )??)
    })
}

/// Sends a client a message that answers no request. It never overtakes a reply.
#[unsafe(no_mangle)]
#[must_use]
pub extern "C" fn tw_server_send(
    server: Option<&tw_server>,
    client: u64,
    payload: tw_bytes,
) -> tw_status {
    call(|| {
        let (server, payload) = (&given(server, "server")?.0, payload.get("payload")?);
        let client = ClientId::from_bits(client);
        Ok(server
            .either(|it| it.try_send(client, payload), |it| it.try_send(client, payload))??)
    })
}

/// Ends a client's connection, and drops any replies that wait for it.
#[unsafe(no_mangle)]
pub extern "C" fn tw_server_disconnect(server: Option<&tw_server>, client: u64) -> tw_status {
    let client = ClientId::from_bits(client);
    call(|| {
        given(server, "server")?.0.either(|it| it.disconnect(client), |it| it.disconnect(client))
    })
}

/// Makes a monitor of the server.
#[unsafe(no_mangle)]
pub extern "C" fn tw_server_monitor(
    server: Option<&tw_server>,
    out: Option<&mut MaybeUninit<*mut tw_monitor>>,
) -> tw_status {
    create(out, || given(server, "server")?.0.with(|it| it.monitor().into()))
}

/// Ends every connection, and frees the server.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_server_free(server: *mut tw_server) -> tw_status {
    // SAFETY: C promises that the handle is live, and gives it up.
    unsafe { free(server, |it| &it.0, |_| Ok(())) }
}
