//! pcap and pcapng files, built here byte by byte from their specifications.

use tickwire_replay::Body;

use crate::cases::read_as;
use crate::{Read, read};

const SECOND: u32 = 1_718_370_000;
const ETHERNET: u32 = 1;
const FILE_HEADER_LEN: usize = 24;

fn udp(port: u16, payload: &[u8]) -> Vec<u8> {
    let header = [9, port, payload.len() as u16 + 8, 0];
    [header.map(u16::to_be_bytes).as_flattened(), payload].concat()
}

/// An IPv4 packet to 224.0.31.`host`. `fragment` is its flags and offset.
fn ip(protocol: u8, host: u8, fragment: u16, payload: &[u8]) -> Vec<u8> {
    let lengths = [0x4500, payload.len() as u16 + 20, 7, fragment].map(u16::to_be_bytes);
    [lengths.as_flattened(), &[64, protocol, 0, 0, 192, 0, 2, 1, 224, 0, 31, host], payload]
        .concat()
}

/// A frame with padding and a trailer, which are no part of any payload.
fn ethernet(types: &[u8], packet: &[u8]) -> Vec<u8> {
    [&[2; 12], types, packet, &[0xee; 20]].concat()
}

fn frame(host: u8, port: u16, payload: &[u8]) -> Vec<u8> {
    ethernet(&[8, 0], &ip(17, host, 0, &udp(port, payload)))
}

fn pcap_as(magic: u32, bytes: fn(u32) -> [u8; 4], link: u32, frames: &[Vec<u8>]) -> Vec<u8> {
    let version = if bytes(1)[0] == 1 { 0x0004_0002 } else { 0x0002_0004 };
    let mut file = [magic, version, 0, 0, 65_535, link].map(bytes).concat();
    for frame in frames {
        file.extend([SECOND, 250, frame.len() as u32, frame.len() as u32].map(bytes).concat());
        file.extend(frame);
    }
    file
}

fn pcap(link: u32, frames: &[Vec<u8>]) -> Vec<u8> {
    pcap_as(0xa1b2_c3d4, u32::to_le_bytes, link, frames)
}

fn block(kind: u32, words: &[u32], data: &[u8]) -> Vec<u8> {
    let mut body: Vec<u8> =
        words.iter().flat_map(|word| word.to_le_bytes()).chain(data.iter().copied()).collect();
    body.resize(body.len().next_multiple_of(4), 0);
    let len = (body.len() as u32 + 12).to_le_bytes();
    [&kind.to_le_bytes()[..], &len, &body, &len].concat()
}

/// Two interfaces: Ethernet in microseconds, and raw IP in nanoseconds.
pub(crate) fn pcapng() -> Vec<u8> {
    let packet = |interface, time: u64, frame: &[u8]| {
        let len = frame.len() as u32;
        block(6, &[interface, (time >> 32) as u32, time as u32, len, len], frame)
    };
    [
        block(0x0a0d_0d0a, &[0x1a2b_3c4d, 1, u32::MAX, u32::MAX], &[]),
        block(1, &[ETHERNET, 0], &[]),
        block(1, &[101, 0, 0x0001_0009, 9, 0], &[]),
        packet(0, u64::from(SECOND) * 1_000_000 + 3, &frame(1, 14310, b"one")),
        packet(1, u64::from(SECOND) * 1_000_000_000 + 3001, &ip(17, 1, 0, &udp(14310, b"two"))),
    ]
    .concat()
}

pub(crate) fn fragmented() -> Vec<u8> {
    let datagram = udp(14310, b"01234567 new tail");
    let (head, tail) = (ip(17, 1, 0x2000, &datagram[..16]), ip(17, 1, 2, &datagram[16..]));
    pcap(101, &[tail, head, ip(17, 2, 2, b"orphan")])
}

/// Each payload as text, with its nanoseconds after `SECOND`: `one@3000 two@3001`.
fn payloads(read: &Read) -> String {
    assert_eq!(read.error, None);
    let shown = read.records.iter().map(|record| {
        let Body::Message { payload_type: 0, payload, .. } = &record.body else { panic!() };
        format!("{}@{}", payload.escape_ascii(), record.time_ns - i64::from(SECOND) * 1_000_000_000)
    });
    shown.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_payload_comes_out_byte_for_byte_through_every_link_layer() {
    let datagram = udp(14310, b"mdp");
    let packet = ip(17, 1, 0, &datagram);
    let ipv6 = [&[0x60, 0, 0, 0, 0, 11, 17, 64][..], &[0xff; 32], &datagram].concat();
    let inner = ethernet(&[8, 0], &packet);
    let gre = |header: &[u8], inside: &[u8]| ip(47, 9, 0, &[header, inside].concat());
    for (link, frame) in [
        (ETHERNET, ethernet(&[8, 0], &packet)),
        (ETHERNET, ethernet(&[0x81, 0, 0, 5, 8, 0], &packet)),
        (ETHERNET, ethernet(&[0x88, 0xa8, 0, 5, 0x81, 0, 0, 6, 8, 0], &packet)),
        (ETHERNET, ethernet(&[0x86, 0xdd], &ipv6)),
        (113, [&[0; 14][..], &[8, 0], &packet].concat()),
        (113, [&[0; 14][..], &[0x81, 0, 0, 5, 8, 0], &packet].concat()),
        (276, [&[8, 0][..], &[0; 18], &packet].concat()),
        (0, [&[2, 0, 0, 0], &packet[..]].concat()),
        (101, packet.clone()),
        (ETHERNET, ethernet(&[0x88, 0x47, 0, 1, 0, 9, 0, 2, 1, 9], &packet)),
        (ETHERNET, ethernet(&[0x88, 0x47, 0, 2, 1, 9, 0, 0, 0, 0], &inner)),
        (101, gre(&[0, 0, 8, 0], &packet)),
        (101, gre(&[0, 0, 0x88, 0xbe], &inner)),
        (101, gre(&[&[0x10, 0, 0x88, 0xbe][..], &[0; 12]].concat(), &inner)),
        (101, gre(&[&[0x10, 0, 0x22, 0xeb][..], &[0; 15], &[1; 9]].concat(), &inner)),
    ] {
        assert_eq!(payloads(&read(pcap(link, &[frame]))), "mdp@250000", "link {link}");
    }
    read(pcap(105, &[packet])).assert_refused(&["link type 105"]);
}

#[test]
fn each_byte_order_and_resolution_gives_the_captured_time_also_in_joined_files() {
    let big_nanos = pcap_as(0xa1b2_3c4d, u32::to_be_bytes, ETHERNET, &[frame(1, 1, b"")]);
    let micros = pcap(101, &[ip(17, 1, 0, &udp(1, b"us"))]);
    let joined = read([&big_nanos[..], &micros, &pcapng(), &micros].concat());
    assert_eq!(payloads(&joined), "@250 us@250000 one@3000 two@3001 us@250000");
}

#[test]
fn picoseconds_and_an_option_in_any_encoding_are_read() {
    let packet = ip(17, 1, 0, &udp(1, b"ps"));
    let len = packet.len() as u32;
    let options = [0x0004_0002, 0xffd0_ffd0, 0x0001_0009, 12, 0x0008_000e, SECOND, 0, 0];
    let file = [
        block(0x0a0d_0d0a, &[0x1a2b_3c4d, 1, u32::MAX, u32::MAX, 0x0001_0001, 0xff, 0], &[]),
        block(1, &[&[101, 0][..], &options].concat(), &[]),
        block(6, &[0, 0, 7_999, len, len], &packet),
        block(2, &[0, 0, 9_000, len, len], &packet),
    ];
    assert_eq!(payloads(&read(file.concat())), "ps@7 ps@9");
    read([file.concat(), block(3, &[len], &packet)].concat()).assert_refused(&["3 has no time"]);
}

#[test]
fn groups_and_ports_choose_packets_and_other_protocols_are_passed_over() {
    let (tcp, arp) = (ethernet(&[8, 0], &ip(6, 1, 0, &[0x50; 20])), ethernet(&[8, 6], &[0; 28]));
    let file =
        pcap(ETHERNET, &[frame(1, 10, b"a"), tcp, frame(1, 11, b"b"), arp, frame(2, 10, b"c")]);
    for (flags, right, note) in [
        ("", "a b c", "1 ARP, 1 TCP"),
        ("--group 224.0.31.1", "a b", ""),
        ("--port 10", "a c", ""),
        ("--group 224.0.31.1:11 --group 224.0.31.2", "b c", ""),
        ("--port 1", "", "none of its 3 UDP packets"),
    ] {
        let read = read_as(flags, &file);
        assert_eq!(payloads(&read).replace("@250000", ""), right);
        read.assert_noted(&[note]);
    }
    read(pcap(101, &[ip(6, 1, 0, &[0x50; 20])])).assert_refused(&["no UDP", "1 TCP"]);
    assert!(matches!(read(&file).records[0].body, Body::Message { key: 0xe000_1f01_000a, .. }));
}

#[test]
fn fragments_are_joined_but_one_left_over_never_completes_a_later_datagram() {
    let (old, new) = (udp(1, b"01234567 old tail"), udp(1, b"01234567 new tail"));
    let orphan = pcap(101, &[ip(17, 1, 2, &old[16..])]);
    let fragments = [ip(17, 1, 0x2000, &new[..16]), ip(17, 1, 2, &new[16..])];
    let whole = &pcap(101, &fragments)[FILE_HEADER_LEN..];
    let many_frames = &pcap(101, &vec![ip(6, 1, 0, &[0x50; 20]); 20_000])[FILE_HEADER_LEN..];
    let mut long_before = orphan.clone();
    long_before[FILE_HEADER_LEN..][..4].copy_from_slice(&(SECOND - 2).to_le_bytes());
    let files =
        [fragmented(), [&orphan, many_frames, whole].concat(), [&long_before, whole].concat()];
    for read in files.map(read) {
        assert_eq!(payloads(&read), "01234567 new tail@250000");
        read.assert_noted(&["1 fragmented datagrams"]);
    }
}

#[test]
fn a_bad_packet_is_named_and_one_to_another_group_does_no_harm() {
    let ipv6_fragment =
        [&[0x60, 0, 0, 0, 0, 16, 44, 64][..], &[0xff; 32], &[17, 0, 0, 1, 0, 0, 0, 7], &[0; 8]];
    for (bad, cause) in [
        (ipv6_fragment.concat(), "IPv6 fragment"),
        (ip(17, 2, 0, &[0; 4]), "inside its UDP header"),
        (ip(17, 2, 0, &[0; 8]), "UDP length of 0"),
        (ip(17, 2, 0, &udp(1, &[7; 100]))[..96].to_vec(), "snap length"),
    ] {
        let file = pcap(101, &[bad, ip(17, 1, 0, &udp(1, b"a"))]);
        read(&file).assert_refused(&["packet 1", cause, "--skip-bad"]);
        for (flags, skipped) in [("--group 224.0.31.1", 0), ("--skip-bad", 1)] {
            let read = read_as(flags, &file);
            assert_eq!((payloads(&read).as_str(), read.skipped), ("a@250000", skipped));
        }
    }
}

#[test]
fn a_cut_file_is_reported_and_a_huge_packet_refused() {
    for file in [pcapng(), pcap(ETHERNET, &[frame(1, 1, b"a"), frame(1, 1, b"b")])] {
        let cut = read(&file[..file.len() - 3]);
        assert_eq!((&cut.error, cut.records.len()), (&None, 1));
        cut.assert_noted(&["cut short at packet 2"]);
    }
    read(pcap(ETHERNET, &[vec![0; 2 << 20]])).assert_refused(&["packet 1", "limit of 1 MiB"]);
}
