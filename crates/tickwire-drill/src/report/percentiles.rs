//! HdrHistogram's percentile distribution table, in microseconds.

use tickwire::latency::Histogram;

use super::to_hdr;

const NANOS_PER_UNIT: f64 = 1000.0;

pub(super) fn table(histogram: &Histogram) -> String {
    let hdr = to_hdr(histogram);
    let heading = "       Value     Percentile TotalCount 1/(1-Percentile)\n";
    let (mut lines, mut total) = (vec![heading.to_owned()], 0);
    for step in hdr.iter_quantiles(5) {
        total += step.count_since_last_iteration();
        let (value, share) = (step.value_iterated_to() as f64, step.quantile_iterated_to());
        let one_in = if share < 1.0 { format!(" {:14.2}", 1.0 / (1.0 - share)) } else { "".into() };
        lines.push(format!("{:12.3} {share:.12} {total:10}{one_in}", value / NANOS_PER_UNIT));
    }
    let [mean, deviation, max] =
        [histogram.mean(), hdr.stdev(), histogram.max() as f64].map(|it| it / NANOS_PER_UNIT);
    lines.push(format!("#[Mean    = {mean:12.3}, StdDeviation   = {deviation:12.3}]"));
    lines.push(format!("#[Max     = {max:12.3}, Total count    = {total:12}]"));
    lines.push(format!("#[Buckets = {:12}, SubBuckets     = {:12}]\n", hdr.buckets(), 2048));
    lines.join("\n")
}
