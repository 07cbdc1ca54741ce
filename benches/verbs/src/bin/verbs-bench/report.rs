//! Turns alternating rounds into a median of ratios, with its spread.

use serde_json::json;

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// `rounds` holds our round trip and the peer's, in nanoseconds. `on` names what carried them.
pub(crate) fn print(name: &str, rounds: &[[f64; 2]], on: &str, json: bool) {
    let [ours, peer] = [0, 1].map(|side| median(rounds.iter().map(|round| round[side]).collect()));
    let ratios: Vec<_> = rounds.iter().map(|[ours, peer]| ours / peer).collect();
    let [low, high] = [f64::min, f64::max].map(|pick| ratios.iter().copied().fold(ratios[0], pick));
    let ratio = median(ratios);
    let event = json!({
        "event": "ratio", "name": name, "ours": ours, "peer": peer, "ratio": ratio,
        "low": low, "high": high, "rounds": rounds.len(), "unit": "ns", "on": on,
    });
    match json {
        true => println!("{event}"),
        false => println!(
            "{name:20} {ratio:.3} ({low:.3} to {high:.3}): {ours:.0} ns against {peer:.0} ns, on {on}"
        ),
    }
}
