//! One run: a seeded script of trading and faults, one crash, and then the checks.

use std::cell::RefCell;
use std::fs::{self, OpenOptions};
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::time::Duration;

use tempfile::TempDir;

use super::exchange::{Adapter, Exchange, account};
use super::strategy::Strategy;
use crate::order::journal::{FIRST_OFFSET, Fuse, Place, forget_high_water, segment_path};
use crate::order::{Bounds, Gateway, Limits};
use crate::sim::{Faults, Host, Network, SimConnector};

const ACTIONS: usize = 14;
const VENUE_WINDOW: usize = 2;
const STEP: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Crash {
    None,
    /// The gateway dies while it writes this record, after or before the commit.
    Gateway {
        record: u64,
        commits: bool,
    },
    /// Its host dies there, and some of the journal never reaches the disk.
    PowerLoss {
        record: u64,
    },
    /// A planted bug: it dies there, and the records of its last poll vanish with no reboot.
    Forgetful {
        record: u64,
    },
    /// A client dies after this many things have been sent or delivered.
    Client {
        step: u64,
    },
}

/// How many places a run had at which to crash.
pub(super) struct Extent {
    pub(super) records: u64,
    pub(super) client_steps: u64,
}

pub(super) struct World {
    network: Network,
    crash: Crash,
    exchange: Rc<RefCell<Exchange>>,
    gateway: Option<Gateway<Adapter, SimConnector>>,
    host: Host,
    folder: TempDir,
    boot: u128,
    /// The journal is on the disk up to here.
    synced: Place,
    before_poll: Place,
    was_lossy: bool,
    /// Crashes and losses of the venue, each of which may leave a window of orders in doubt.
    interruptions: usize,
    clients: [Strategy; 2],
    client_steps: u64,
}

impl World {
    pub(super) fn run(seed: u64, crash: Crash) -> Extent {
        let network = Network::new(seed);
        network.set_faults(Faults::NONE.delay(STEP / 2).jitter(STEP));
        let mut world = Self {
            exchange: Rc::new(RefCell::new(Exchange::new(&network))),
            gateway: None,
            host: network.host(),
            folder: tempfile::tempdir_in(tickwire_shm::segment::DIRECTORY).unwrap(),
            boot: 1,
            synced: Place { segment: 1, offset: FIRST_OFFSET },
            before_poll: Place { segment: 1, offset: FIRST_OFFSET },
            was_lossy: false,
            interruptions: 0,
            clients: [Strategy::new(&network, "a", true), Strategy::new(&network, "b", false)],
            client_steps: 0,
            network,
            crash,
        };
        world.start_gateway(match crash {
            Crash::Gateway { record, commits } => Some(Fuse { appends_left: record, commits }),
            Crash::PowerLoss { record } | Crash::Forgetful { record } => {
                Some(Fuse { appends_left: record, commits: true })
            }
            Crash::None | Crash::Client { .. } => None,
        });
        world.step_until(|world| world.clients.iter().all(Strategy::is_ready));
        for _ in 0..ACTIONS {
            world.act();
            (0..world.network.random(0..=2)).for_each(|_| world.step());
        }
        world.finish()
    }

    /// A gateway that dies while it recovers is started again.
    fn start_gateway(&mut self, mut fuse: Option<Fuse>) {
        while self.gateway.is_none() {
            let limits = Limits::new().account(account(), Bounds::new().max_order_size(5));
            let venue = Adapter(Rc::clone(&self.exchange));
            let options = Gateway::builder(self.folder.path(), limits, venue);
            let mut options = options.simulated(&self.network).venue_window(VENUE_WINDOW);
            (options.journal.boot, options.journal.fuse) = (self.boot, fuse);
            match options.over(self.host.listen("gateway")) {
                Ok(mut gateway) => {
                    self.synced = gateway.journal().end();
                    self.gateway = Some(gateway);
                }
                Err(error) => {
                    assert!(fuse.take().is_some() && error.to_string().contains("died"), "{error}")
                }
            }
        }
        self.roll_gateway();
    }

    fn roll_gateway(&mut self) {
        let day = self.exchange.borrow().trading_day();
        let _ = self.gateway.as_mut().map(|gateway| gateway.roll_day(day));
        self.bury_gateway();
    }

    /// Clears away a gateway that has died, before it can do anything more.
    fn bury_gateway(&mut self) {
        let Some(mut dead) = self.gateway.take_if(|it| it.journal().check().is_err()) else {
            return;
        };
        let end = dead.journal().end();
        self.host.kill();
        drop(dead);
        self.exchange.borrow_mut().hang_up();
        self.interruptions += 1;
        match self.crash {
            Crash::PowerLoss { .. } => {
                let segment =
                    self.network.random(self.synced.segment.into()..=end.segment.into()) as u32;
                let floor =
                    if segment == self.synced.segment { self.synced.offset } else { FIRST_OFFSET };
                let offset = floor.max(self.network.random(0..=5) as usize * 512);
                self.erase(Place { segment, offset }, end, self.network.chance(0.5));
                (self.boot, self.was_lossy) = (self.boot + 1, true);
            }
            Crash::Forgetful { .. } => {
                self.erase(self.before_poll, end, false);
                forget_high_water(self.folder.path());
            }
            _ => {}
        }
    }

    /// Zeroes the rest of one sector, or all from there on.
    fn erase(&self, from: Place, end: Place, is_hole: bool) {
        let Place { segment: first, offset: mut start } = from;
        for number in first..=if is_hole { first } else { end.segment } {
            let path = segment_path(self.folder.path(), number);
            let len = fs::metadata(&path).unwrap().len() as usize;
            let stop = if is_hole { (start + 1).next_multiple_of(512) } else { len };
            let file = OpenOptions::new().write(true).open(path).unwrap();
            file.write_all_at(&vec![0; stop - start], start as u64).unwrap();
            start = FIRST_OFFSET;
        }
    }

    fn act(&mut self) {
        let client = self.network.random(0..=1) as usize;
        let is_up = self.gateway.is_some() && self.exchange.borrow().is_logged_in;
        match self.network.random(0..=19) {
            0..=10 => {
                let sent = self.clients[client].send(&self.network);
                self.count_step(client, sent);
            }
            11..=15 => self.exchange.borrow_mut().trade(),
            16 => self.exchange.borrow_mut().place_by_hand(),
            17 => self.clients[client].host.break_connections(),
            draw if is_up => {
                self.exchange.borrow_mut().hang_up();
                self.interruptions += 1;
                if draw == 19 || self.network.chance(0.5) {
                    self.exchange.borrow_mut().roll();
                    self.roll_gateway();
                }
            }
            _ => {}
        }
    }

    fn count_step(&mut self, client: usize, happened: bool) {
        if happened && self.crash == (Crash::Client { step: self.client_steps }) {
            self.clients[client].crash(&self.network);
        }
        self.client_steps += u64::from(happened);
    }

    fn step(&mut self) {
        self.network.advance(STEP);
        match &mut self.gateway {
            Some(gateway) => {
                self.before_poll = gateway.journal().end();
                let _ = gateway.poll(8, |_| {});
            }
            None if self.network.chance(0.5) => {
                let again = Fuse {
                    appends_left: self.network.random(0..=6),
                    commits: self.network.chance(0.5),
                };
                let dies_again =
                    matches!(self.crash, Crash::Gateway { .. }) && self.network.chance(0.25);
                self.start_gateway(dies_again.then_some(again));
            }
            None => self.exchange.borrow_mut().trade(),
        }
        self.bury_gateway();
        self.check_position();
        if self.network.chance(0.7) {
            self.exchange.borrow_mut().step();
        }
        for client in 0..self.clients.len() {
            for _ in 0..4 {
                let polled = self.clients[client].poll(self.was_lossy);
                self.count_step(client, polled);
            }
        }
    }

    /// Whenever the gateway has heard everything, its position is the model's.
    fn check_position(&mut self) {
        let mut exchange = self.exchange.borrow_mut();
        let (model, from_fills) = (exchange.position(), exchange.net_before_listing.take());
        let Some(gateway) = &self.gateway else { return };
        if !self.was_lossy {
            assert_eq!(from_fills.unwrap_or(model.net()), model.net(), "each fill counts once");
        }
        if exchange.is_quiet() {
            let held: Vec<_> = gateway.positions().collect();
            assert_eq!(held, Vec::from_iter(Some(model).filter(|it| !it.is_flat())));
        }
    }

    fn step_until(&mut self, mut done: impl FnMut(&Self) -> bool) {
        for _ in 0..2000 {
            if done(self) {
                return;
            }
            self.step();
        }
        panic!("some request never had an outcome, or a session never got ready");
    }

    fn finish(mut self) -> Extent {
        let is_calm = |world: &Self| {
            world.gateway.is_some()
                && world.exchange.borrow().is_quiet()
                && world.clients.iter().all(Strategy::is_settled)
        };
        let mut calm = (0, self.client_steps);
        self.step_until(|world| {
            let stays = is_calm(world) && calm.1 == world.client_steps;
            calm = (if stays { calm.0 + 1 } else { 0 }, world.client_steps);
            calm.0 > 10
        });
        let exchange = self.exchange.borrow();
        let in_doubt: usize =
            self.clients.iter().map(|it| it.check(&exchange, self.was_lossy)).sum();
        assert!(
            self.was_lossy || in_doubt <= self.interruptions * VENUE_WINDOW,
            "{in_doubt} are in doubt"
        );

        let gateway = self.gateway.as_mut().unwrap();
        let open = gateway
            .open_orders()
            .map(|it| (it.reference, it.order.quantity - it.filled, it.in_doubt));
        let mut open: Vec<_> = open.collect();
        open.sort_unstable();
        let working = exchange.orders.iter().filter(|it| it.1.is_working);
        let working: Vec<_> =
            working.map(|(at, it)| (*at, it.terms.quantity - it.filled, false)).collect();
        assert_eq!((open, gateway.trading_day()), (working, exchange.trading_day()));
        let records = gateway.journal().sequence();
        gateway.journal().fuse = None;
        Extent { records, client_steps: self.client_steps }
    }
}
