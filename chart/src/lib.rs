//! Line and bar charts as inline SVG, for pages that load no script. It uses no other crate of the workspace.
//!
//! A chart takes its text colour from the page, and scales to the width that it is given. Put [`STYLE`] in the page once.

use maud::{Markup, html};

pub const STYLE: &str = "\
.chart{margin:0}.chart figcaption{font-weight:600;margin-bottom:.4em}\
.chart svg{width:100%;height:auto;font-size:13px}.chart text{fill:currentColor}\
.chart .grid{stroke:currentColor;opacity:.15}.chart polyline{fill:none;stroke-width:1.6;stroke-linejoin:round}\
.chart ul{display:flex;flex-wrap:wrap;gap:.2em 1em;list-style:none;margin:.3em 0 0;padding:0;font-size:.85em}\
.chart li svg{width:1.6em;height:.7em;margin-right:.35em}";

/// They show on white and on black, and stay apart for colour-blind readers. Later series are also dashed.
const COLOURS: [&str; 8] = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#999933", "#888888"];
const WIDTH: f64 = 640.0;
const PLOT_HEIGHT: f64 = 220.0;
const AXIS_WIDTH: f64 = 56.0;
const MARGIN: f64 = 24.0;
const BAR_ROW: f64 = 26.0;
const BAR_LABELS: f64 = 250.0;
const LONGEST_LABEL: usize = 36;

/// Writes a value for people, with its unit.
pub type Format = fn(f64) -> String;

pub struct Series<'a> {
    pub name: &'a str,
    /// In the order of x. Both axes start at zero.
    pub points: Vec<(f64, f64)>,
}

pub fn lines(title: &str, series: &[Series<'_>], x_format: Format, y_format: Format) -> Markup {
    let points = || series.iter().flat_map(|series| &series.points);
    let (x_axis, y_axis) = (Axis::over(points().map(|it| it.0)), Axis::over(points().map(|it| it.1)));
    let x = |value| round(AXIS_WIDTH + x_axis.part(value) * (WIDTH - AXIS_WIDTH - MARGIN));
    let y = |value| round(MARGIN / 2.0 + (1.0 - y_axis.part(value)) * PLOT_HEIGHT);
    let path =
        |series: &Series<'_>| String::from_iter(series.points.iter().map(|it| format!("{},{} ", x(it.0), y(it.1))));
    html! {
        figure.chart {
            figcaption { (title) }
            svg viewBox=(format!("0 0 {WIDTH} {}", PLOT_HEIGHT + 1.5 * MARGIN)) role="img" aria-label=(title) {
                @for tick in y_axis.ticks() {
                    line.grid x1=(AXIS_WIDTH) x2=(WIDTH - MARGIN) y1=(y(tick)) y2=(y(tick)) {}
                    text x=(AXIS_WIDTH - 6.0) y=(y(tick) + 4.0) text-anchor="end" { (y_format(tick)) }
                }
                @for tick in x_axis.ticks() {
                    text x=(x(tick)) y=(y(0.0) + 18.0) text-anchor="middle" { (x_format(tick)) }
                }
                // The first is drawn last, so that it lies on top.
                @for (index, series) in series.iter().enumerate().rev() { (line(index, &path(series), series.name)) }
            }
            ul {
                @for (index, series) in series.iter().enumerate() {
                    li { svg viewBox="0 0 16 7" aria-hidden="true" { (line(index, "0,3 16,3", series.name)) } (series.name) }
                }
            }
        }
    }
}

/// One bar for each name, in the colour that [`lines`] gives a series in the same place.
pub fn bars(title: &str, values: &[(&str, f64)], format: Format) -> Markup {
    let most = values.iter().map(|(_, value)| *value).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        figure.chart {
            figcaption { (title) }
            svg viewBox=(format!("0 0 {WIDTH} {}", BAR_ROW * values.len() as f64)) role="img" aria-label=(title) {
                @for (index, (name, value)) in values.iter().enumerate() {
                    @let (top, length) = (BAR_ROW * index as f64, round(value.max(0.0) / most * (WIDTH - BAR_LABELS - 70.0)));
                    text x=(BAR_LABELS - 8.0) y=(top + 17.0) text-anchor="end" { title { (name) } (shortened(name)) }
                    rect x=(BAR_LABELS) y=(top + 4.0) width=(length) height=(BAR_ROW - 8.0) rx="2" fill=(colour(index)) {}
                    text x=(BAR_LABELS + length + 6.0) y=(top + 17.0) { (format(*value)) }
                }
            }
        }
    }
}

fn line(index: usize, points: &str, name: &str) -> Markup {
    let dashes = (index >= COLOURS.len()).then_some("5 3");
    html! { polyline points=(points) stroke=(colour(index)) stroke-dasharray=[dashes] { title { (name) } } }
}

fn colour(index: usize) -> &'static str {
    COLOURS[index % COLOURS.len()]
}

fn shortened(name: &str) -> String {
    if name.chars().count() > LONGEST_LABEL { format!("{name:.LONGEST_LABEL$}…") } else { name.to_owned() }
}

fn round(pixels: f64) -> f64 {
    (pixels * 10.0).round() / 10.0
}

/// From zero to a round number, in steps of 1, 2 or 5 times a power of ten.
struct Axis {
    step: f64,
    steps: u32,
}

impl Axis {
    fn over(values: impl Iterator<Item = f64>) -> Self {
        let most = Some(values.filter(|value| value.is_finite()).fold(0.0, f64::max)).filter(|most| *most > 0.0);
        let most = most.unwrap_or(1.0);
        let power = 10f64.powf((most / 7.0).log10().floor());
        let step = [1.0, 2.0, 5.0].map(|it| it * power).into_iter().find(|step| most / step <= 7.0);
        let step = step.unwrap_or(10.0 * power);
        Self { step, steps: (most / step - 1e-9).ceil() as u32 }
    }

    fn part(&self, value: f64) -> f64 {
        if value.is_finite() { (value / self.step / f64::from(self.steps)).max(0.0) } else { 0.0 }
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        (0..=self.steps).map(|step| f64::from(step) * self.step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_ends_on_the_first_round_number_that_holds_its_values() {
        let end = |most| Axis::over([most, f64::NAN].into_iter()).ticks().last().unwrap();
        assert_eq!([0.0, 0.93, 64.0, 100.0, 7100.0].map(end), [1.0, 1.0, 70.0, 100.0, 8000.0]);
    }

    #[test]
    fn names_stay_text_and_no_data_draws_an_empty_chart() {
        let plain: Format = |value| value.to_string();
        let series = [Series { name: "<b>", points: Vec::new() }];
        for chart in [lines("<b>", &series, plain, plain), bars("<b>", &[("<b>", 0.0)], plain)] {
            let chart = chart.into_string();
            assert!(chart.contains("&lt;b&gt;") && !chart.contains("<b>") && !chart.contains("NaN"), "{chart}");
        }
    }
}
