//! What a plan becomes, and what it refuses.

use std::fs;

use proptest::prelude::*;
use tickwire_fabric::Error;
use tickwire_fabric::plan::Plan;

use crate::PLAN;

fn written(text: &str, file: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    text.parse::<Plan>().unwrap().update(&folder).unwrap().apply().unwrap();
    fs::read_to_string(folder.path().join(file)).unwrap()
}

#[track_caller]
fn edited(old: &str, new: &str) -> String {
    assert!(PLAN.contains(old), "{old}");
    PLAN.replacen(old, new, 1)
}

#[test]
fn the_stored_plan_gives_its_partitions_and_group() {
    let expected = "
marketdata=0x0345, ipoib, sl=1, rate=16, mtu=4, TClass=0 :
    mgid=ff12:4001:8345::f01:101,sl=1,rate=16,mtu=4,TClass=0,Q_Key=0x01234567 # 239.1.1.1
    0x0002c90300000c01=full, # ticks
    0x0002c90300000d01=limited ; # algo
";
    let partitions = written(PLAN, "partitions.conf");
    assert!(partitions.contains(expected), "{partitions}");
    assert!(PLAN.parse::<Plan>().unwrap().warnings().is_empty());
}

#[test]
fn master_and_standby_differ_only_in_guid_and_priority() {
    let [master, standby] =
        ["sm1", "sm2"].map(|it| written(Plan::EXAMPLE, &format!("opensm-{it}.conf")));
    let differing: Vec<_> = master.lines().zip(standby.lines()).filter(|(a, b)| a != b).collect();
    let guids = ("guid 0x0002c90300000011", "guid 0x0002c90300000041");
    assert_eq!(differing, [guids, ("sm_priority 15", "sm_priority 14")]);
    assert_eq!(master.lines().count(), standby.lines().count());
    assert!(master.contains("qos_vlarb_high 2:255\nqos_vlarb_low 0:160,1:255,3:80\n"));
}

#[test]
fn each_mistake_is_refused_with_its_line() {
    for (old, new, line, words) in [
        (
            "pkey = 0x0020",
            "pkey = 0x0345",
            20,
            "duplicate P_Key: 0x0345 is already that of marketdata",
        ),
        ("pkey = 0x0020", "pkey = 0x7fff", 20, "reserved"),
        ("pkey = 0x0020", "pkey = 0xffff", 20, "reserved"),
        ("pkey = 0x0020", "pkey = 0", 20, "reserved"),
        ("pkey = 0x0020", "pkey = 0x8345", 20, "full-member bit"),
        ("pkey = 0x0020", "pkey = 0x10020", 20, "out of range"),
        ("pkey = 0x0020\n", "", 19, "no `pkey`"),
        ("sl = 2", "sl = 16", 21, "give 0 to 15"),
        ("sl = 2", "sl = 2\nlane = 8", 22, "give 0 to 7"),
        ("sl = 2", "sl = 1\nlane = 2", 22, "an SL has one lane"),
        ("sl = 1", "sl = 1\nrate_gbps = 200", 15, "could not join at 200"),
        ("sl = 1", "sl = 1\nmtu = 1500", 15, "not one of 256"),
        ("sl = 1", "sl = 1\naddresses = { standby = \"192.0.2.1\" }", 15, "not in this partition"),
        ("limited = [\"algo\"]", "limited = [\"alog\"]", 16, "unknown host \"alog\""),
        ("limited = [\"algo\"]", "limited = [\"ticks\"]", 16, "ticks is listed twice"),
        ("limited = [\"algo\"]", "limted = [\"algo\"]", 16, "unknown field `limted`"),
        ("full = [\"primary\"]", "full = []", 19, "no full member"),
        ("[partitions.orders]", "[partitions.\"a : ALL=full ;\"]", 19, "is not allowed"),
        ("[partitions.orders]", "[partitions.\"a\\nb\"]", 19, "is not allowed"),
        ("[partitions.orders]", "[partitions.default]", 19, "OpenSM's own"),
        ("[partitions.orders]", "[partition.orders]", 19, "unknown field `partition`"),
        ("[hosts]", "[hosts]\n\"../up\" = \"0x0000000000000001\"", 2, "is not allowed"),
        ("0d01", "0c01", 5, "already the GUID of ticks"),
        ("0x0002c90300000d01", "0002:c903:0000:0d01", 5, "not a port GUID"),
        ("/etc/opensm", "/etc/opensm\\nqos FALSE", 9, "cannot read the path"),
        ("\"239.1.1.1\"", "\"192.0.2.1\"", 17, "not a multicast group"),
        ("[\"primary\", \"standby\"]", "[]", 8, "list 1 to 15 managers"),
        ("rate_gbps = 100", "routing = [\"lash\"]", 10, "leaves SLs to the plan"),
    ] {
        let Err(Error::Invalid { problems, .. }) = edited(old, new).parse::<Plan>() else {
            panic!("{new} was not refused");
        };
        let [problem] = &problems[..] else { panic!("{new}: {problems:?}") };
        assert!(problem.line == line && problem.message.contains(words), "{new}: {problem:?}");
    }
}

#[test]
fn all_mistakes_are_reported_at_once() {
    let error = edited("sl = 1", "sl = 99").replace("0x0020", "0").parse::<Plan>().unwrap_err();
    let lines: Vec<_> = error.to_string().lines().map(|line| line[..17].to_owned()).collect();
    assert_eq!(lines, ["the plan, line 14", "the plan, line 20"]);
}

#[test]
fn a_newer_plan_is_refused_by_its_version_and_not_by_its_keys() {
    let error = format!("version = 2\nnew_key = 1\n{PLAN}").parse::<Plan>().unwrap_err();
    assert!(error.to_string().contains("is a version 2 plan"), "{error}");
}

#[test]
fn a_plan_saved_on_windows_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("plan.toml");
    let gbk_comment = b"\xef\xbb\xbf# \xd0\xd0\xc7\xe9\r\n";
    fs::write(&file, [gbk_comment, PLAN.replace('\n', "\r\n").as_bytes()].concat()).unwrap();
    assert_eq!(Plan::open(&file).unwrap().memberships().len(), 5);
    fs::write(&file, PLAN.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    assert!(Plan::open(&file).unwrap_err().to_string().contains("save it as UTF-8"));
}

#[test]
fn unwise_plans_are_allowed_with_a_warning() {
    assert_eq!(Plan::EXAMPLE.parse::<Plan>().unwrap().warnings(), []);
    for (old, new, line, words) in [
        (", \"standby\"]", "]", 8, "single subnet manager"),
        ("sl = 2", "sl = 1", 21, "orders shares lane 1 with marketdata"),
        ("sl = 2", "sl = 2\nlane = 1", 22, "orders shares lane 1 with marketdata"),
        ("sl = 2", "sl = 0", 21, "orders shares lane 0 with all unplanned traffic"),
        ("sl = 2", "sl = 0\nlane = 2", 22, "orders shares lane 2 with all unplanned traffic"),
        ("rate_gbps = 100", "rate_gbps = 100\nadaptive_routing = true", 11, "nothing is routed"),
        ("rate_gbps = 100", "", 12, "paces the publisher"),
    ] {
        let plan: Plan = edited(old, new).parse().unwrap();
        let [warning] = plan.warnings() else { panic!("{new}: {:?}", plan.warnings()) };
        assert!(warning.line == line && warning.message.contains(words), "{warning:?}");
    }
}

#[test]
fn addresses_that_would_not_work_on_their_interfaces_get_a_warning() {
    for (old, new, words) in [
        ("198.51.100.12", "198.51.100.11", "198.51.100.11 is the address of strat1 too"),
        ("198.51.100.12", "198.51.101.12", "198.51.101.12/24 has no route to gw at 198.51.100.1"),
        ("192.0.2.12", "198.51.100.200", "overlaps the subnet that strat2 has in marketdata"),
    ] {
        let plan: Plan = Plan::EXAMPLE.replace(old, new).parse().unwrap();
        let [warning] = plan.warnings() else { panic!("{new}: {:?}", plan.warnings()) };
        let line = Plan::EXAMPLE.lines().nth(warning.line - 1).unwrap();
        assert!(line.contains("198.51.100.12") && warning.message.contains(words), "{warning:?}");
    }
}

#[test]
fn limited_members_reach_only_full_ones() {
    let memberships = Plan::EXAMPLE.parse::<Plan>().unwrap().memberships();
    let of = |host, partition| {
        memberships.iter().find(|it| it.host == host && it.partition == partition).unwrap()
    };
    assert_eq!(of("gw", "orders").peers, ["strat1", "strat2"]);
    assert_eq!(of("strat1", "orders").peers, ["gw"]);
    assert_eq!(of("strat1", "orders").urls, ["rdma://198.51.100.1:7000?sl=2&pkey=0x0020"]);
    assert_eq!(
        of("feed", "marketdata").urls[1],
        "rdma://239.1.1.2?local=192.0.2.1&sl=1&pkey=0x8010"
    );
}

#[test]
fn an_sl_with_no_lane_of_its_number_keeps_away_from_market_data_and_orders() {
    let options = |plan: &str| written(plan, "opensm-sm1.conf");
    let unplaced = Plan::EXAMPLE.replace("\nlanes = 4", "\n#").replace("\nlane = ", "\n#");
    assert!(options(&unplaced).contains("max_op_vls 3\nqos_max_vls 4\nqos_sl2vl 0,1,2,3,0,0,0,"));
    // Risk takes the free lane 3, and then bulk traffic does not join it.
    assert!(options(&unplaced.replace("sl = 3", "sl = 6")).contains("qos_sl2vl 0,1,2,0,0,0,3,"));
    let wide = unplaced.replace("sl = 5", "sl = 5\nlane = 7");
    assert!(options(&wide).contains("qos_max_vls 8\nqos_sl2vl 0,1,2,3,4,7,0,"));
}

#[test]
fn only_bulk_traffic_is_routed_adaptively_and_never_on_the_orders_lane() {
    let on = Plan::EXAMPLE.replace("adaptive_routing = false", "adaptive_routing = true");
    let adaptive = |mask| format!("routing_engine ar_ftree,ftree,ar_updn,updn\nar_sl_mask {mask}");
    let plain = "routing_engine ftree,updn".to_owned();
    for (plan, expected) in [
        (Plan::EXAMPLE.to_owned(), plain.clone()),
        (on.clone(), adaptive("0x0030")),
        (on.replace("sl = 5\nlane = 3", "sl = 5\nlane = 2"), adaptive("0x0010")),
        (on.replace("sl = 5\nlane = 3", "sl = 1"), adaptive("0x0010")),
        (on.replace("\nlane = 3", "\nlane = 2"), plain),
    ] {
        let options = written(&plan, "opensm-sm1.conf");
        assert!(options.contains(&format!("\n{expected}\n\n")), "{expected} in {options}");
    }
}

fn steps(unit: &str) -> Vec<&str> {
    unit.lines().filter_map(|line| line.strip_prefix("ExecStart=")).collect()
}

#[test]
fn a_hosts_unit_makes_an_interface_for_each_of_its_addresses() {
    assert_eq!(
        steps(&written(Plan::EXAMPLE, "tickwire-ipoib-gw@.service")),
        [
            "ip link set %I up",
            "-ip link add link %I name ib0061.8020 type ipoib pkey 0x8020",
            "ip address replace 198.51.100.1/24 dev ib0061.8020",
            "ip link set ib0061.8020 up",
            "-ip link add link %I name ib0061.8030 type ipoib pkey 0x8030",
            "ip address replace 203.0.113.1/25 dev ib0061.8030",
            "ip link set ib0061.8030 up",
        ]
    );
}

#[test]
fn a_roce_plan_gives_dcb_commands_with_no_gap_in_the_classes_and_their_unit() {
    let text = edited("managers = [\"primary\", \"standby\"]", "link = \"roce\"");
    let text = text.replace("sl = 1", "sl = 3\ntclass = 104");
    let plan: Plan = text.parse().unwrap();
    assert_eq!(
        plan.dcb_commands("eth2"),
        [
            "dcb dcbx set dev eth2 host ieee",
            "dcb app flush dev eth2 dscp-prio",
            "dcb app add dev eth2 dscp-prio 16:2 24:3 26:3",
            "dcb ets set dev eth2 willing off prio-tc all:0 0:0 1:1 2:2 3:3 \
             tc-tsa all:strict 0:ets 1:ets 3:ets tc-bw all:0 0:11 1:1 3:88",
            "dcb pfc set dev eth2 prio-pfc all:off 2:on 3:on",
        ]
    );
    assert_eq!(steps(&written(&text, "tickwire-dcb@.service"))[1..], plan.dcb_commands("%I")[1..]);
    assert_eq!(plan.update("/nonexistent").unwrap().changes().len(), 1);
    let urls: Vec<_> = plan.memberships().into_iter().flat_map(|it| it.urls).take(2).collect();
    assert_eq!(
        urls,
        [
            "rdma://primary:7000?local=ADDRESS&sl=2&pkey=0xffff&tclass=64",
            "rdma://239.1.1.1?local=ADDRESS&sl=3&pkey=0xffff&tclass=104"
        ]
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_edit_of_a_plan_panics(line in 0..100usize, value in "-?[0-9]{1,5}|\"\\PC{0,8}\"|\\[\\]|\\PC{0,5}") {
        let edit = |(number, text): (usize, &str)| match text.split_once(" = ") {
            Some((key, _)) if number == line => format!("{key} = {value}\n"),
            _ => format!("{text}\n"),
        };
        match Plan::EXAMPLE.lines().enumerate().map(edit).collect::<String>().parse::<Plan>() {
            Ok(plan) => {
                prop_assert_eq!(plan.dcb_commands("eth0").len(), 5);
                prop_assert!(plan.update("/nonexistent").unwrap().changes().len() >= 3);
            }
            Err(error) => prop_assert!(error.to_string().starts_with("the plan")),
        }
    }
}
