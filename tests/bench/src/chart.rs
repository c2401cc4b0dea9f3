//! A bar for each headline row: Bulkhead's time over its rival's, on a logarithmic scale.

use crate::measure::Outcome;

const WIDTH: usize = 900;
const LINE: usize = 22;
const TOP: usize = 52;
/// Where a ratio of 1 is, and the width of a doubling.
const EVEN: f64 = 530.0;
const DOUBLING: f64 = 45.0;

fn x(ratio: f64) -> f64 {
    EVEN + DOUBLING * ratio.log2().clamp(-4.0, 3.0)
}

pub fn svg(outcomes: &[Outcome]) -> String {
    let any_headline = outcomes.iter().any(|outcome| outcome.headline);
    let shown = outcomes.iter().filter(|outcome| outcome.headline || !any_headline);
    let bars: Vec<_> = shown.filter_map(|outcome| Some((&outcome.name, outcome.ratio()?))).collect();
    let bottom = TOP + LINE * bars.len();
    let mut parts = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {}" font-family="sans-serif" font-size="13">"#, bottom + 10),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        r#"<text x="10" y="20" font-weight="bold">Bulkhead's median time over the fastest peer's (left is faster)</text>"#.into(),
    ];
    for tick in [0.125, 0.25, 0.5, 1.0, 2.0, 4.0] {
        parts.push(format!(r##"<path d="M{} {}V{bottom}" stroke="#ccc"/>"##, x(tick), TOP - 4));
        parts.push(format!(
            r#"<text x="{}" y="{}" text-anchor="middle" font-size="11">{tick}×</text>"#,
            x(tick),
            TOP - 9
        ));
    }
    for (index, (name, (rival, ratio))) in bars.into_iter().enumerate() {
        let (y, left, width) = (TOP + LINE * index, x(ratio).min(EVEN), (x(ratio) - EVEN).abs());
        let colour = if ratio <= 1.0 { "#2a6fb0" } else { "#d9822b" };
        let name = name.replace('&', "&amp;").replace('<', "&lt;");
        parts.push(format!(r#"<text x="10" y="{}">{name}</text>"#, y + 13));
        parts.push(format!(r#"<rect x="{left:.1}" y="{y}" width="{width:.1}" height="16" fill="{colour}"/>"#));
        parts.push(format!(r#"<text x="{}" y="{}">{ratio:.2}× {}</text>"#, x(8.0) + 10.0, y + 13, rival.name));
    }
    parts.join("\n") + "\n</svg>\n"
}
