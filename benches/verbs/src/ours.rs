//! Tickwire's ends, opened from URLs as an application would, with the histograms off.

use anyhow::Result;
use tickwire::clock::Clock;
use tickwire::feed::{Publisher, Subscriber, SubscriberEvent, Tag};
use tickwire::order::{Client, ClientEvent, Server, ServerEvent};

use crate::{Message, Talk};

/// A publisher and a subscriber.
#[derive(Debug)]
pub struct Feed {
    publisher: Publisher,
    subscriber: Subscriber,
}

impl Feed {
    /// Publishes to one URL and subscribes to another, or to the same.
    pub fn open(to: &str, from: &str, clock: &Clock) -> Result<Self> {
        let subscriber = Subscriber::builder().latency(false).clock(clock.clone()).open(from)?;
        let publisher = Publisher::builder().latency(false).clock(clock.clone()).open(to)?;
        Ok(Self { publisher, subscriber })
    }
}

impl<M: Message> Talk<M> for Feed {
    #[inline(always)]
    fn send(&mut self, number: u64) -> Result<()> {
        self.publisher.try_publish_with(Tag::new(1, 7), M::LEN, |it| M::write(number, it))?;
        Ok(())
    }

    #[inline(always)]
    fn poll(&mut self) -> Result<u64> {
        let mut heard = 0;
        self.subscriber.poll(
            1,
            #[inline(always)]
            |event| {
                if let SubscriberEvent::Message(message) = event {
                    heard = M::read(message.payload);
                }
            },
        )?;
        Ok(heard)
    }

    fn rest(&mut self) -> Result<()> {
        self.publisher.poll(1, |_| {})?;
        Ok(())
    }
}

/// Starts to connect an order client.
pub fn client(url: &str, clock: &Clock) -> Result<Client> {
    Ok(Client::builder().latency(false).clock(clock.clone()).open(url)?)
}

impl<M: Message> Talk<M> for Client {
    #[inline(always)]
    fn send(&mut self, number: u64) -> Result<()> {
        self.try_request_with(M::LEN, |it| M::write(number, it))?;
        Ok(())
    }

    #[inline(always)]
    fn poll(&mut self) -> Result<u64> {
        let mut heard = 0;
        Client::poll(
            self,
            1,
            #[inline(always)]
            |event, _| {
                if let ClientEvent::Response { payload, .. } = event {
                    heard = M::read(payload);
                }
            },
        )?;
        Ok(heard)
    }
}

/// Opens an order server.
pub fn server(url: &str, clock: &Clock) -> Result<Server> {
    Ok(Server::builder().clock(clock.clone()).open(url)?)
}

/// Polls once, and gives the number of the request that it answered, or 0.
#[inline(always)]
pub fn answer<M: Message>(server: &mut Server) -> Result<u64> {
    let mut answered = 0;
    server.poll(
        1,
        #[inline(always)]
        |event, responder| {
            if let ServerEvent::Request { ticket, payload: bytes, .. } = event {
                let heard = M::read(bytes);
                if responder.try_reply_with(ticket, M::LEN, |it| M::write(heard, it)).is_ok() {
                    answered = heard;
                }
            }
        },
    )?;
    Ok(answered)
}
