//! A comparison over several rounds, and how it is printed.

/// The middle value, or the mean of the middle two.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// What a ratio should be.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// It is only reported.
    None,
    /// No more than this.
    AtMost(f64),
    /// No less than this.
    AtLeast(f64),
}

/// Our figure and a peer's, from each round.
#[derive(Clone, Debug)]
pub struct Ratio<'a> {
    /// The comparison's name.
    pub name: &'a str,
    /// What it ran on: shared memory, kernel sockets, Soft-RoCE or the ConnectX model.
    pub label: &'a str,
    /// The unit of both figures.
    pub unit: &'a str,
    /// What the ratio should be.
    pub target: Target,
    /// Ours, then the peer's.
    pub rounds: Vec<(f64, f64)>,
}

impl Ratio<'_> {
    /// One line: the median of the rounds' ratios, their range, and each side's median.
    pub fn line(&self, json: bool) -> String {
        let Self { name, label, unit, target, rounds } = self;
        let ratios = || rounds.iter().map(|(ours, peer)| ours / peer);
        let (ours, peer) =
            (median(rounds.iter().map(|it| it.0)), median(rounds.iter().map(|it| it.1)));
        let (ratio, count) = (median(ratios()), rounds.len());
        let (low, high) = (ratios().fold(f64::MAX, f64::min), ratios().fold(0.0, f64::max));
        if json {
            return format!(
                r#"{{"event":"ratio","name":"{name}","ours":{ours:.1},"peer":{peer:.1},"ratio":{ratio:.3},"min":{low:.3},"max":{high:.3},"rounds":{count},"unit":"{unit}","label":"{label}"}}"#
            );
        }
        let verdict = |is_met| if is_met { "met" } else { "MISSED" };
        let target = match *target {
            Target::None => String::new(),
            Target::AtMost(most) => format!("; at most {most}: {}", verdict(ratio <= most)),
            Target::AtLeast(least) => format!("; at least {least}: {}", verdict(ratio >= least)),
        };
        format!(
            "{name:<28} {ratio:>5.2} ({low:.2} to {high:.2} in {count} rounds)  \
             {ours:.0} against {peer:.0} {unit}, {label}{target}"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ratio_is_the_median_of_each_rounds_own() {
        let rounds = vec![(100.0, 200.0), (300.0, 200.0), (200.0, 800.0)];
        let ratio =
            Ratio { name: "x", label: "l", unit: "ns", target: Target::AtMost(0.4), rounds };
        assert!(
            ratio.line(true).contains(r#""ours":200.0,"peer":200.0,"ratio":0.500,"min":0.250"#)
        );
        assert!(ratio.line(false).ends_with("at most 0.4: MISSED"));
    }
}
