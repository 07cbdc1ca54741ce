//! Compression, and the limits that a hostile file meets.

use std::io::{self, Cursor, Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use tickwire_replay::Reader;

use crate::cases::{read_as, time};
use crate::tables::CLEAN;
use crate::{databento, drain, packets, read, read_with};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

/// An archive whose members are stored as they are.
fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn the_files_in_a_zip_archive_are_merged_and_checked() {
    let (clean, early) = (CLEAN.as_bytes(), b"time,last\n08:59:00,7\n");
    let mut archive = zip(&[("cme.a.csv", clean), ("README.txt", b"Hi"), ("hc2410.csv", early)]);
    let merged = read_as("20240614.zip", &archive);
    assert_eq!(merged.each(time), "14T00:59:00 14T01:00:00 14T01:00:01");
    merged.assert_noted(&["README.txt holds no ticks"]);
    let digit = archive.windows(4).position(|bytes| bytes == b"1210").unwrap();
    archive[digit] = b'2';
    read(archive).assert_refused(&["a.csv", "checksum"]);
    // Python's `zipfile` wrote this one, with deflate.
    assert_eq!(read(include_bytes!("../stored/deflated.zip")).ticks(), read(CLEAN).ticks());
}

#[test]
fn every_format_is_read_through_gzip_or_zstd_in_any_number_of_parts() {
    for plain in
        [CLEAN.into(), databento::file(3), packets::pcapng(), crate::captures::STORED.into()]
    {
        let (head, tail) = plain.split_at(plain.len() / 2);
        for pack in [gzip, zstd] {
            let packed = read([pack(head), pack(tail)].concat());
            assert_eq!((packed.error, packed.records), (None, read(&plain).records));
        }
    }
}

#[test]
fn a_compressed_file_that_is_cut_keeps_its_rows_and_a_damaged_one_is_refused() {
    let row = |volume| format!("20240614,rb2410,1,{volume},09:00:00,0,1,1,2,1\n");
    let text = (0..20_000).fold(CLEAN.to_owned(), |text, volume| text + &row(volume));
    for pack in [gzip, zstd] {
        let packed = pack(text.as_bytes());
        let cut = read(&packed[..packed.len() * 3 / 4]);
        assert!(cut.ticks().len() > 5000 && read(&text).ticks().starts_with(&cut.ticks()));
        cut.assert_noted(&["cut short"]);
    }
    let mut damaged = gzip(CLEAN.as_bytes());
    let checksum = damaged.len() - 8;
    damaged[checksum] ^= 1;
    read(damaged).assert_refused(&["gzip", "checksum"]);
}

#[test]
fn an_endless_line_is_refused_at_its_limit() {
    for (start, byte) in [("", b'x'), ("", b','), (CLEAN, b'7'), (CLEAN, b'"')] {
        let line = &format!("line {}:", start.lines().count() + 1);
        let endless = Cursor::new(start).chain(io::repeat(byte));
        drain(Reader::builder().skip_bad(true).read("file", endless))
            .assert_refused(&[line, "limit of 64 KiB"]);
    }
}

#[test]
fn a_compression_bomb_is_refused_at_its_limit() {
    let blank_lines = [" ".repeat(1023), "\n".into()].concat().repeat(1024);
    let nothing_but_line_ends = "\n".repeat(1 << 20);
    for (pack, filler) in
        [(gzip as fn(&[u8]) -> Vec<u8>, &nothing_but_line_ends), (zstd, &blank_lines)]
    {
        let gigabyte = [pack(CLEAN.as_bytes()), pack(filler.as_bytes()).repeat(1024)].concat();
        read(gigabyte).assert_refused(&["limit of 500 times", "--max-expansion"]);
    }
    let trusted = [zstd(CLEAN.as_bytes()), zstd(blank_lines.as_bytes()).repeat(40)].concat();
    let trusting = Reader::builder().max_expansion(u64::MAX);
    assert_eq!(read_with(trusting, "file", trusted).ticks().len(), 2);
}

#[test]
fn a_file_of_another_kind_is_named() {
    read(b"PK\x03\x04....").assert_refused(&["zip archive"]);
    read(zip(&[("[Content_Types].xml", b"<xml>")])).assert_refused(&["Excel workbook"]);
    let tar = format!("{:\0<257}{:\0<255}{CLEAN}", "rb2410.csv", "ustar  ");
    read(gzip(tar.as_bytes())).assert_refused(&["tar archive"]);
    read("").assert_refused(&["empty"]);
    read(b"\x7fELF\0\0,\x01,\n").assert_refused(&["no known format", "DBN, pcap"]);
}
