//! The checks of a RoCE port: its GID type, and the priority that its traffic lands on.

use super::dcb::{self, Dcb};
use super::port::Port;
use super::tree::Node;
use crate::Check;
use crate::check::{Reading, Verdict, commas, fail, named, pass, unknown, warn};
use crate::plan::model::Traffic;

/// How some traffic is marked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Class {
    pub(super) sl: u8,
    pub(super) tclass: u8,
}

const SET_UP: &str =
    "run the dcb commands that `tickwire plan` prints, and match them on the switch";

pub(super) fn checks(root: &Node, port: &Port, given: &[Class], is_live: bool) -> [Check; 4] {
    let planned = port.partitions().filter(|it| it.traffic != Traffic::Management);
    let planned = planned.map(|it| Class { sl: it.sl, tclass: it.tclass });
    let classes: Vec<_> = given.iter().copied().chain(planned).collect();
    let state = read(root, port, is_live);
    let judge = |check: &dyn Fn(&State) -> Reading| match &state {
        Ok(state) => check(state),
        Err(cause) => Err(unknown(cause, "see `dcb pfc show dev NAME`, or the card's own tools")),
    };
    named(
        Some(&port.name),
        [
            ("gid_type", gid_type(port)),
            ("pfc", judge(&|state| state.pfc(&classes))),
            ("ets", judge(&|state| state.ets(&classes))),
            ("dcbx", judge(&State::dcbx)),
        ],
    )
}

/// The indexes of the GIDs that are IPv4 addresses, each with its type.
fn ipv4_gids(port: &Port) -> Reading<Vec<(usize, String)>> {
    let table = port.gid_table()?.into_iter().filter(|(_, gid)| gid.to_ipv4_mapped().is_some());
    let kind = |index| port.node.at(format!("gid_attrs/types/{index}")).word();
    table.map(|(index, _)| Ok((index, kind(index)?))).collect()
}

fn gid_type(port: &Port) -> Reading {
    let gids = ipv4_gids(port)?;
    let v2 = commas(gids.iter().filter(|(_, kind)| kind == "RoCE v2").map(|(index, _)| index));
    Ok(match (gids.is_empty(), v2.is_empty()) {
        (true, _) => fail("no GID is an IPv4 address", "give the port's interface an IPv4 address"),
        (_, true) => fail("its IPv4 GIDs are all RoCE v1", "turn on RoCE v2 in the card's driver"),
        _ => pass(format!("RoCE v2 with an IPv4 address at index {v2}")),
    })
}

struct State {
    dcb: Dcb,
    /// Whether an address of the port is on a VLAN, whose tag can carry a priority.
    is_tagged: bool,
}

fn read(root: &Node, port: &Port, is_live: bool) -> Result<State, String> {
    if !is_live {
        return Err("DCB state is not in sysfs, so a copy does not have it".to_owned());
    }
    let interface = |index| port.node.at(format!("gid_attrs/ndevs/{index}")).word().ok();
    let gids = port.gid_table().map_err(|unread| unread.found)?;
    let interfaces: Vec<_> = gids.into_iter().filter_map(|(index, _)| interface(index)).collect();
    let is_vlan = |name: &String| {
        root.at("sys/class/net")
            .at(name)
            .at("uevent")
            .text()
            .is_ok_and(|it| it.contains("DEVTYPE=vlan"))
    };
    // DCB belongs to the card's own interface, and not to a VLAN or a bond above it.
    let own = port.device.at("device/net");
    let is_this_port = |name: &String| {
        own.at(name).at("dev_port").number::<u32>().is_ok_and(|it| it + 1 == u32::from(port.number))
    };
    let physical = own.names().unwrap_or_default().into_iter().find(is_this_port);
    let name = physical.as_ref().or(interfaces.first()).ok_or("the port has no interface")?;
    let dcb =
        dcb::query(name).map_err(|cause| format!("{name} does not report DCB state: {cause}"))?;
    Ok(State { dcb, is_tagged: interfaces.iter().any(is_vlan) })
}

impl State {
    /// Where a class lands, and why. A card with DSCP rules goes by DSCP, and otherwise by SL.
    fn priority(&self, Class { sl, tclass }: Class) -> Reading<(u8, String)> {
        let dscp = tclass >> 2;
        let rule = self.dcb.dscp.iter().filter(|&&(value, _)| value == dscp).max();
        match rule {
            Some(&(_, priority)) => Ok((priority, format!("DSCP {dscp} is priority {priority}"))),
            None if !self.dcb.dscp.is_empty() => {
                Err(unknown(format!("no rule gives DSCP {dscp} a priority"), SET_UP))
            }
            None if self.is_tagged => Ok((sl & 7, format!("SL {sl} is priority {}", sl & 7))),
            None => Ok((0, format!("SL {sl} is priority 0, with no VLAN and no DSCP rule"))),
        }
    }

    /// Fails if `judge` finds fault with the priority of any class.
    fn each(&self, classes: &[Class], judge: impl Fn(u8) -> (bool, String)) -> Reading {
        let (mut notes, mut all_good) = (Vec::new(), true);
        for &class in classes {
            let (priority, why) = self.priority(class)?;
            let (good, what) = judge(priority);
            notes.push(format!("{why}, which {what}"));
            all_good &= good;
        }
        Ok(if all_good { pass(notes.join("; ")) } else { fail(notes.join("; "), SET_UP) })
    }

    fn pfc(&self, classes: &[Class]) -> Reading {
        let enabled = self.dcb.pfc.ok_or_else(|| not_reported("PFC"))?;
        let is_on = |priority: u8| enabled >> priority & 1 == 1;
        match classes {
            [] if enabled == 0 => Ok(warn("PFC is off on every priority", SET_UP)),
            [] => Err(no_class(format!(
                "PFC is on for priorities {}",
                commas((0..8).filter(|&it| is_on(it)))
            ))),
            _ => self.each(classes, |priority| match is_on(priority) {
                true => (true, "has PFC on".to_owned()),
                false => (false, "has PFC off".to_owned()),
            }),
        }
    }

    fn ets(&self, classes: &[Class]) -> Reading {
        let ets = self.dcb.ets.as_ref().ok_or_else(|| not_reported("ETS"))?;
        let shares = (0..8).filter(|&class| ets.algorithm[class] == 2).map(|it| ets.percent[it]);
        let shares: Vec<u32> = shares.map(u32::from).collect();
        let sum: u32 = shares.iter().sum();
        if !shares.is_empty() && sum != 100 {
            return Ok(fail(format!("the ETS shares sum to {sum}, not 100"), SET_UP));
        }
        if classes.is_empty() {
            return Err(no_class(format!("the traffic classes have shares {:?}", ets.percent)));
        }
        self.each(classes, |priority| {
            let class = usize::from(ets.class[usize::from(priority)] & 7);
            match (ets.algorithm[class], ets.percent[class]) {
                (0, _) => (true, "has strict priority".to_owned()),
                (2, percent) => (percent > 0, format!("has an ETS share of {percent}%")),
                _ => (false, "is left to the card's own scheduling, with no ETS share".to_owned()),
            }
        })
    }

    fn dcbx(&self) -> Reading {
        let bits = self.dcb.dcbx.ok_or_else(|| not_reported("DCBX"))?;
        let is_willing = self.dcb.ets.as_ref().is_some_and(|ets| ets.willing);
        let advice = "check that the switch sends the planned settings, or let the host own DCBX";
        Ok(match (bits & 1 == 1, is_willing) {
            (true, false) => pass("the host owns DCBX, and keeps its own settings"),
            (true, true) => {
                warn("the host owns DCBX, and is willing to take the switch's settings", advice)
            }
            (false, _) => {
                warn("the card's firmware owns DCBX, and may replace the host's settings", advice)
            }
        })
    }
}

fn not_reported(what: &str) -> Verdict {
    unknown(format!("the driver does not report {what}"), "check it with the card's own tools")
}

fn no_class(found: String) -> Verdict {
    unknown(found, "say how your traffic is marked, with --sl and --tclass or with --plan")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Status::{self, Fail, Pass, Unknown, Warn};
    use crate::doctor::dcb::Ets;

    /// Priority 3 has PFC and 70%; priority 4 has neither.
    fn state(dscp: &[(u8, u8)], is_tagged: bool) -> State {
        let ets = Ets {
            willing: false,
            percent: [30, 70, 0, 0, 0, 0, 0, 0],
            algorithm: [2, 2, 2, 0, 0, 0, 0, 0],
            class: [0, 0, 0, 1, 2, 0, 0, 0],
        };
        let dcb = Dcb { pfc: Some(0b1000), ets: Some(ets), dscp: dscp.into(), dcbx: Some(9) };
        State { dcb, is_tagged }
    }

    fn status(reading: Reading) -> Status {
        reading.unwrap_or_else(|unread| unread).status
    }

    #[test]
    fn traffic_is_judged_by_the_priority_that_it_really_lands_on() {
        for (state, sl, tclass, pfc, ets) in [
            (state(&[], true), 3, 0, Pass, Pass),
            (state(&[], true), 11, 0, Pass, Pass),
            (state(&[], true), 4, 0, Fail, Fail),
            (state(&[], false), 3, 0, Fail, Pass),
            (state(&[(26, 3)], false), 0, 104, Pass, Pass),
            (state(&[(26, 4)], true), 3, 106, Fail, Fail),
            (state(&[(26, 3)], true), 3, 0, Unknown, Unknown),
        ] {
            let class = [Class { sl, tclass }];
            assert_eq!([state.pfc(&class), state.ets(&class)].map(status), [pfc, ets], "{class:?}");
        }
    }

    #[test]
    fn what_is_missing_or_out_of_the_hosts_hands_does_not_pass() {
        let mut state = state(&[], true);
        assert_eq!([state.pfc(&[]), state.dcbx()].map(status), [Unknown, Pass]);
        state.dcb.dcbx = Some(0b1010);
        state.dcb.ets.as_mut().unwrap().percent[0] = 20;
        assert_eq!([state.dcbx(), state.ets(&[])].map(status), [Warn, Fail]);
        state.dcb = Dcb::default();
        assert_eq!([state.pfc(&[]), state.ets(&[]), state.dcbx()].map(status), [Unknown; 3]);
    }
}
