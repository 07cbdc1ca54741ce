//! An SVG plot of latency by percentile. Both axes are logarithmic, so that the tail shows.

use tickwire::latency::Histogram;

const LEFT: f64 = 70.0;
const TOP: f64 = 20.0;
const WIDTH: f64 = 660.0;
const HEIGHT: f64 = 340.0;
/// Okabe and Ito's colours, which readers with colour blindness can tell apart.
const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#000000"];
const PERCENTILES: [&str; 7] = ["0%", "90%", "99%", "99.9%", "99.99%", "99.999%", "99.9999%"];

/// The plot spans `nines` across, and the powers of ten from `low` to `high` nanoseconds up.
struct Axes {
    nines: u32,
    low: u32,
    high: u32,
}

impl Axes {
    fn x(&self, nines: f64) -> f64 {
        LEFT + WIDTH * nines / f64::from(self.nines)
    }

    fn y(&self, nanos: u64) -> f64 {
        let height = (nanos.max(1) as f64).log10() - f64::from(self.low);
        TOP + HEIGHT * (1.0 - height / f64::from(self.high - self.low))
    }

    fn grid(&self) -> Vec<String> {
        let rule = |path: String| format!(r##"<path d="{path}" stroke="#ddd"/>"##);
        let mut parts = vec![];
        for (nines, label) in (0..=self.nines).zip(PERCENTILES) {
            let x = self.x(nines.into());
            parts.push(rule(format!("M{x:.1} {TOP}v{HEIGHT}")));
            parts.push(text(x, TOP + HEIGHT + 20.0, "middle", label));
        }
        let steps: &[u64] = if self.high - self.low > 4 { &[1] } else { &[1, 2, 5] };
        let marks =
            (self.low..=self.high).flat_map(|it| steps.iter().map(move |n| n * 10u64.pow(it)));
        for nanos in marks.filter(|&nanos| nanos <= 10u64.pow(self.high)) {
            let (y, thousands) = (self.y(nanos), (nanos.ilog10() / 3).min(3));
            let unit = ["ns", "µs", "ms", "s"][thousands as usize];
            let label = format!("{} {unit}", nanos / 1000u64.pow(thousands));
            parts.push(rule(format!("M{LEFT} {y:.1}h{WIDTH}")));
            parts.push(text(LEFT - 8.0, y + 4.0, "end", &label));
        }
        parts.push(text(LEFT + WIDTH / 2.0, TOP + HEIGHT + 42.0, "middle", "Percentile"));
        parts
    }

    /// The curve stops where the samples run out.
    fn curve(&self, histogram: &Histogram) -> String {
        let reach = (histogram.count() as f64).log10().min(self.nines.into());
        let points = (0..=120).map(|step| {
            let nines = reach * f64::from(step) / 120.0;
            let nanos = histogram.percentile(100.0 - 100.0 / 10f64.powf(nines));
            format!("{:.1},{:.1}", self.x(nines), self.y(nanos))
        });
        points.collect::<Vec<_>>().join(" ")
    }
}

fn text(x: f64, y: f64, anchor: &str, label: &str) -> String {
    let label = label.replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{label}</text>"#)
}

pub(super) fn svg(series: &[(&str, Histogram)]) -> String {
    let drawn = || series.iter().filter(|(_, histogram)| histogram.count() > 0);
    let power = |value: Option<u64>| value.unwrap_or(1).clamp(1, 1 << 40).ilog10();
    let axes = Axes {
        nines: power(drawn().map(|(_, it)| it.count()).max()).clamp(1, 6),
        low: power(drawn().map(|(_, it)| it.percentile(0.0)).min()),
        high: power(drawn().map(|(_, it)| it.max()).max()) + 1,
    };
    let mut parts = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 770 415" font-family="sans-serif" font-size="13">"#.to_owned(),
        r#"<rect width="770" height="415" fill="white"/>"#.to_owned(),
    ];
    parts.extend(axes.grid());
    for (row, ((name, histogram), colour)) in drawn().zip(COLOURS.iter().cycle()).enumerate() {
        let (y, points) = (TOP + 18.0 * (row + 1) as f64, axes.curve(histogram));
        let pen = format!(r#"fill="none" stroke="{colour}" stroke-width="2""#);
        parts.push(format!(r#"<polyline points="{points}" {pen}/>"#));
        parts.push(format!(r#"<path d="M{} {y}h24" {pen}/>"#, LEFT + 12.0));
        parts.push(text(LEFT + 42.0, y + 4.0, "start", name));
    }
    parts.join("\n") + "\n</svg>\n"
}
