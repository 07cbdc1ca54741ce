//! Stored payloads, growth, and seeded properties of the decoders.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zerocopy::FromBytes;

use super::*;
use crate::market::{Exchange, Price};

const NEW: &[u8] = include_bytes!("../../../tests/stored/orders/new.bin");
const CANCEL: &[u8] = include_bytes!("../../../tests/stored/orders/cancel.bin");
const REPLACE: &[u8] = include_bytes!("../../../tests/stored/orders/replace.bin");
const FILL: &[u8] = include_bytes!("../../../tests/stored/orders/fill.bin");
const REJECTION: &[u8] = include_bytes!("../../../tests/stored/orders/rejection.bin");

fn order() -> NewOrder {
    let (account, instrument) = ("8001".parse().unwrap(), "ru1901".parse().unwrap());
    let mut order = NewOrder::limit(account, instrument, Side::SELL, 3, Price::from_int(12_295));
    order.exchange = Exchange::SHFE;
    order.time_in_force = TimeInForce::IMMEDIATE_OR_CANCEL;
    (order.offset, order.hedge) = (Offset::CLOSE_TODAY, Hedge::HEDGE);
    order.with_time_to_live(Duration::from_micros(500))
}

fn encoded(len: usize, encode: impl FnOnce(&mut [u8]) -> usize) -> Vec<u8> {
    let mut bytes = vec![0xaa; len];
    assert_eq!(encode(&mut bytes), len);
    bytes
}

#[test]
fn stored_requests_are_read_and_written_the_same() {
    for (bytes, request) in [
        (NEW, Request::from(order()).with_venue_bytes(b"desk=7")),
        (CANCEL, CancelOrder::new(41).into()),
        (REPLACE, ReplaceOrder::new(41, 5, Price::from_int(12_300)).into()),
    ] {
        assert_eq!(Request::decode(bytes), Ok(Some(request)));
        assert_eq!(encoded(request.encoded_len(), |buffer| request.encode(buffer)), bytes);
    }
}

#[test]
fn stored_reports_are_read_and_written_the_same() {
    let [mut fill, mut rejection] = [ReportKind::FILL, ReportKind::REJECTED].map(|kind| {
        let mut report = Report::new(kind, 41, &order());
        report.time_ns = 1_540_558_800_000_000_000;
        report
    });
    (fill.filled, fill.open, fill.fill_quantity) = (2, 1, 2);
    fill.fill_price = Price::from_int(12_300);
    fill.exchange_order_id = "      123456".parse().unwrap();
    fill.trade_id = "T77".parse().unwrap();
    (rejection.request_id, rejection.rule, rejection.venue_code) = (41, Rule::VENUE, 31);
    let rejection = Execution::from(rejection).with_reason("资金不足").with_venue_bytes(&[1, 2]);
    for (bytes, execution) in [(FILL, fill.into()), (REJECTION, rejection)] {
        assert_eq!(Execution::decode(bytes), Ok(Some(execution)));
        assert_eq!(encoded(execution.encoded_len(), |buffer| execution.encode(buffer)), bytes);
    }
}

#[test]
fn a_newer_senders_fields_and_kinds_are_skipped() {
    let grown = |bytes: &[u8]| {
        let end = 4 + usize::from(bytes[2]);
        let mut grown = [&bytes[..end], &[0xee; 8], &bytes[end..]].concat();
        grown[2] += 8;
        grown
    };
    assert_eq!(Request::decode(&grown(NEW)), Request::decode(NEW));
    assert_eq!(Execution::decode(&grown(FILL)), Execution::decode(FILL));
    assert_eq!(Request::decode(&[9, 0, 1, 0, 0]), Ok(None));
    assert_eq!(Execution::decode(NEW), Ok(None));
}

#[test]
fn a_payload_cut_anywhere_in_its_fields_is_refused() {
    assert!((0..REPLACE.len()).all(|len| Request::decode(&REPLACE[..len]).is_err()));
    assert!((0..FILL.len()).all(|len| Execution::decode(&FILL[..len]).is_err()));
}

#[test]
fn a_long_reason_is_cut_between_characters() {
    let reason = "é".repeat(200);
    let execution = Execution::from(Report::default()).with_reason(&reason);
    let bytes = encoded(execution.encoded_len(), |buffer| execution.encode(buffer));
    assert_eq!(Execution::decode(&bytes).unwrap().unwrap().reason, "é".repeat(127));
}

#[test]
fn names_are_printable_and_bounded() {
    for text in ["", "a\nb", "账户", "12345678901234567"] {
        assert!(Account::new(text).unwrap_err().to_string().contains("1 to 16 characters"));
    }
    assert_eq!(ExchangeOrderId::from(u64::MAX).as_str(), u64::MAX.to_string());
    assert_eq!(TradeId::from(0).as_str(), "0");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..Default::default() })]

    #[test]
    fn whatever_decodes_survives_a_round_trip(
        kind in prop::sample::select(vec![1, 2, 3, 16, 17]),
        reason_len in 0..20_u8,
        fields_len in prop_oneof![Just(140), any::<u8>()],
        rest in prop::collection::vec(any::<u8>(), 0..400),
    ) {
        let bytes = [&[kind, reason_len, fields_len, 0], &rest[..]].concat();
        if let Ok(Some(request)) = Request::decode(&bytes) {
            let again = encoded(request.encoded_len(), |buffer| request.encode(buffer));
            prop_assert_eq!(Request::decode(&again), Ok(Some(request)));
        }
        if let Ok(Some(execution)) = Execution::decode(&bytes) {
            let again = encoded(execution.encoded_len(), |buffer| execution.encode(buffer));
            prop_assert_eq!(Execution::decode(&again), Ok(Some(execution)));
        }
    }

    #[test]
    fn any_bytes_show_as_printable_text(bytes: [u8; 16]) {
        let shown = Account::read_from_bytes(&bytes).unwrap().to_string();
        prop_assert!(shown.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
    }
}
