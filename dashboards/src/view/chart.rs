//! A bar chart over time. Heights are percentages of the plot, and the labels are HTML, so that the
//! chart stretches to any width and its text does not.

pub(crate) struct Period {
    pub label: String,
    /// Stacked from the bottom, in the order of the legend.
    pub values: Vec<f64>,
    pub tooltip: String,
}

pub(crate) struct Series {
    pub name: &'static str,
    pub class: &'static str,
}

pub(crate) struct Segment {
    pub class: &'static str,
    pub y: String,
    pub height: String,
}

pub(crate) struct Bar {
    pub segments: Vec<Segment>,
    pub href: Option<String>,
    /// Whether the bar's period is unfinished. It is then drawn faint, so that it does not read as
    /// a fall.
    pub is_partial: bool,
    pub tooltip: String,
}

pub(crate) struct Chart {
    pub title: String,
    pub legend: &'static [Series],
    pub bars: Vec<Bar>,
    /// From the top.
    pub y_labels: [String; 3],
    pub x_labels: Vec<String>,
    /// The height of a dashed line.
    pub limit_y: Option<String>,
}

impl Chart {
    /// `least_top` keeps the middle label meaningful, as half a call is not.
    pub fn new(
        title: String,
        legend: &'static [Series],
        periods: Vec<Period>,
        (least_top, limit): (f64, Option<f64>),
        label: impl Fn(f64) -> String,
    ) -> Self {
        let tallest =
            periods.iter().map(|period| period.values.iter().sum()).fold(least_top, f64::max);
        let top = round_up(tallest.max(limit.unwrap_or(0.0) * 1.25));
        let scaled = |value: f64| format!("{:.2}", 100.0 * value / top);
        let mut ends = vec![
            periods.first(),
            periods.get(periods.len() / 2).filter(|_| periods.len() > 4),
            periods.last(),
        ];
        ends.dedup_by_key(|period| period.map(|period| &period.label));
        let x_labels = ends.into_iter().flatten().map(|period| period.label.clone()).collect();
        let bar = |Period { values, tooltip, .. }| {
            let mut below = 0.0;
            let stacked = values.into_iter().zip(legend).filter(|(value, _)| *value > 0.0);
            let segment = |(value, series): (f64, &Series)| {
                below += value;
                Segment { class: series.class, y: scaled(top - below), height: scaled(value) }
            };
            Bar { segments: stacked.map(segment).collect(), href: None, is_partial: false, tooltip }
        };
        Self {
            title,
            legend,
            y_labels: [top, top / 2.0, 0.0].map(label),
            x_labels,
            limit_y: limit.map(|limit| scaled(top - limit)),
            bars: periods.into_iter().map(bar).collect(),
        }
    }

    /// Whether the bars are links. Those are for the mouse, and a keyboard or a screen reader uses
    /// the chart's table.
    pub fn has_links(&self) -> bool {
        self.bars.iter().any(|bar| bar.href.is_some())
    }
}

/// The next round number whose half is round too.
fn round_up(value: f64) -> f64 {
    let unit = 10_f64.powf(value.log10().floor());
    let mut steps = [1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0]
        .into_iter()
        .filter(|step| unit != 1.0 || value == 1.0 || step % 2.0 == 0.0)
        .map(|step| step * unit);
    steps.find(|&top| top >= value * (1.0 - 1e-9)).unwrap_or(10.0 * unit)
}
