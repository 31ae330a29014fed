//! A chart over time, of stacked bars or of lines. Every position is a percentage of the plot, so that the
//! chart stretches to any width and its text does not.

use itertools::Itertools;

/// The most labels on the time axis. A narrow chart shows every other one.
const MAX_X_TICKS: usize = 8;
const MAX_Y_STEPS: f64 = 4.0;
/// The least distance between the labels of two releases, in percent.
const MARKER_ROOM: f64 = 14.0;

/// One period of a chart.
#[derive(Default)]
pub(crate) struct Period {
    pub label: String,
    /// One for each series. `None` is unknown, and leaves a gap in a line.
    pub values: Vec<Option<f64>>,
    /// The total, or the first line's value, in the matching period of the range before.
    pub earlier: Option<f64>,
    /// A heading, and then a line for each value.
    pub readout: Vec<String>,
    pub href: Option<String>,
    /// Its start and its end, as the filters `from` and `to` take them.
    pub bounds: [String; 2],
    /// An unfinished period's bar is drawn faint, so that it does not read as a fall.
    pub is_partial: bool,
    /// The versions that were released in it.
    pub releases: Vec<String>,
}

/// What one colour of a chart stands for.
#[derive(Clone)]
pub(crate) struct Series<Name = &'static str> {
    pub name: Name,
    pub class: &'static str,
}

/// What a chart's values are, which decides how they are drawn.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// Stacked bars.
    Counts,
    /// Lines, and a dashed one at the limit.
    Levels { limit: Option<f64> },
}

/// A part of a bar.
pub(crate) struct Segment {
    pub class: &'static str,
    pub y: String,
    pub height: String,
}

pub(crate) struct Line {
    pub class: &'static str,
    pub path: String,
}

/// A labelled place on an axis.
pub(crate) struct Tick {
    pub at: String,
    pub label: String,
}

pub(crate) struct Chart {
    pub title: String,
    pub legend: Vec<Series<String>>,
    pub periods: Vec<Period>,
    pub x_ticks: Vec<Tick>,
    pub y_ticks: Vec<Tick>,
    /// The releases. One that is close to the last has no label.
    pub markers: Vec<Tick>,
    kind: Kind,
    classes: Vec<&'static str>,
    /// The value at the top of the plot.
    top: f64,
}

/// Round values from zero to `most` or just beyond, at least `least_step` apart.
pub(crate) fn round_steps(most: f64, least_step: f64) -> Vec<f64> {
    let rough = (most / MAX_Y_STEPS).max(least_step);
    let unit = 10_f64.powf(rough.log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|step| step * unit);
    let step = steps.find(|&step| step >= rough * (1.0 - 1e-9)).unwrap_or(10.0 * unit);
    let count = (most / step - 1e-9).ceil().max(1.0) as u32;
    // Rounded, since three steps of 0.1 would not be 0.3.
    (0..=count).map(|it| (f64::from(it) * step * 1e9).round() / 1e9).collect()
}

/// A count on an axis, as in `500`, `20k` or `1.5M`.
pub(crate) fn short_count(count: f64) -> String {
    match count {
        ..1e3 => count.to_string(),
        ..1e6 => format!("{}k", count / 1e3),
        _ => format!("{}M", count / 1e6),
    }
}

fn middle_of(place: usize, periods: &[Period]) -> f64 {
    100.0 * (place as f64 + 0.5) / periods.len() as f64
}

fn x_ticks(periods: &[Period]) -> Vec<Tick> {
    let least = periods.len().div_ceil(MAX_X_TICKS).max(1);
    let every =
        [1, 2, 3, 4, 7, 10, 12, 14, 20, 30].into_iter().find(|&it| it >= least).unwrap_or(least);
    let tick = |(place, period): (usize, &Period)| Tick {
        at: format!("{:.2}", middle_of(place, periods)),
        label: period.label.clone(),
    };
    periods.iter().enumerate().skip((every - 1) / 2).step_by(every).map(tick).collect()
}

fn markers(periods: &[Period]) -> Vec<Tick> {
    let mut last_label = f64::NEG_INFINITY;
    let marker = |(place, period): (usize, &Period)| {
        let (newest, at) = (period.releases.last()?, middle_of(place, periods));
        let has_room = at >= last_label + MARKER_ROOM;
        if has_room {
            last_label = at;
        }
        let label = if has_room { newest.chars().take(12).collect() } else { String::new() };
        Some(Tick { at: format!("{at:.2}"), label })
    };
    periods.iter().enumerate().filter_map(marker).collect()
}

impl Chart {
    /// `label` writes a value on the axis.
    pub fn new(
        title: String,
        series: &[Series<impl ToString>],
        periods: Vec<Period>,
        kind: Kind,
        label: impl Fn(f64) -> String,
    ) -> Self {
        let height = |period: &Period| {
            let values = period.values.iter().flatten().copied();
            let own = if kind == Kind::Counts { values.sum() } else { values.fold(0.0, f64::max) };
            own.max(period.earlier.unwrap_or(0.0))
        };
        let tallest = periods.iter().map(height).fold(0.0, f64::max);
        let steps = match kind {
            Kind::Counts => round_steps(tallest, 1.0),
            Kind::Levels { limit } => round_steps(tallest.max(1.2 * limit.unwrap_or(0.0)), 0.001),
        };
        let top = steps[steps.len() - 1];
        let y_tick = |&value: &f64| Tick {
            at: format!("{:.2}", 100.0 - 100.0 * value / top),
            label: label(value),
        };
        let named = series.iter().map(|it| Series { name: it.name.to_string(), class: it.class });
        let earlier = (periods.iter().any(|it| it.earlier.is_some()))
            .then(|| Series { name: "Previous period".into(), class: "earlier" });
        Self {
            title,
            legend: named.filter(|it| !it.name.is_empty()).chain(earlier).collect(),
            x_ticks: x_ticks(&periods),
            y_ticks: steps.iter().map(y_tick).collect(),
            markers: markers(&periods),
            classes: series.iter().map(|it| it.class).collect(),
            periods,
            kind,
            top,
        }
    }

    fn y_of(&self, value: f64) -> String {
        format!("{:.2}", 100.0 - 100.0 * value / self.top)
    }

    /// The parts of a period's bar, from the bottom.
    pub fn segments(&self, period: &Period) -> Vec<Segment> {
        let mut below = 0.0;
        let segment = |(value, &class): (&Option<f64>, &&'static str)| {
            let value = value.filter(|&it| it > 0.0 && self.kind == Kind::Counts)?;
            below += value;
            Some(Segment {
                class,
                y: self.y_of(below),
                height: format!("{:.2}", 100.0 * value / self.top),
            })
        };
        period.values.iter().zip(&self.classes).filter_map(segment).collect()
    }

    /// An SVG path through the known values. One that stands alone is a dot.
    fn path(&self, value: impl Fn(&Period) -> Option<f64>) -> String {
        let points =
            self.periods.iter().map(value).enumerate().chunk_by(|(_, value)| value.is_some());
        let runs = points.into_iter().filter(|(is_known, _)| *is_known).map(|(_, run)| {
            let points = run.map(|(x, value)| format!("{x}.5 {}", self.y_of(value.unwrap_or(0.0))));
            format!("M{}h0", points.format("L"))
        });
        runs.collect()
    }

    /// From the back to the front.
    pub fn lines(&self) -> Vec<Line> {
        let mut lines = vec![Line { class: "earlier", path: self.path(|it| it.earlier) }];
        if let Kind::Levels { limit } = self.kind {
            let across = |limit| format!("M0 {}H{}", self.y_of(limit), self.periods.len());
            lines.extend(limit.map(|limit| Line { class: "limit", path: across(limit) }));
            let own = |(place, &class): (usize, _)| Line {
                class,
                path: self.path(|it| it.values[place]),
            };
            lines.extend(self.classes.iter().enumerate().rev().map(own));
        }
        lines.retain(|line| !line.path.is_empty());
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_has_round_steps_that_cover_its_values() {
        assert_eq!(round_steps(1234.0, 1.0), [0.0, 500.0, 1000.0, 1500.0]);
        assert_eq!(round_steps(0.3, 0.001), [0.0, 0.1, 0.2, 0.3]);
        assert_eq!(round_steps(0.0, 1.0), [0.0, 1.0]);
    }

    #[test]
    fn an_unknown_rate_is_a_gap_and_not_zero() {
        let periods = [Some(0.1), None, Some(0.0), Some(0.05)]
            .map(|it| Period { values: vec![it], ..Period::default() });
        let (series, kind) = ([Series { name: "", class: "bad" }], Kind::Levels { limit: None });
        let chart = Chart::new(String::new(), &series, periods.into(), kind, |it| it.to_string());
        assert_eq!(chart.lines()[0].path, "M0.5 0.00h0M2.5 100.00L3.5 50.00h0");
    }
}
