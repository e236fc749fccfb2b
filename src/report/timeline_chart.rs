//! Lanes of operator conditions over a span of the run, in plain HTML.

use maud::{Markup, html};

use super::seconds;
use crate::timeline::{Lanes, Segment, Span};

const CORE: [&str; 3] = ["Available", "Progressing", "Degraded"];

/// Ordered by what should stay visible where segments crowd.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tone {
    Calm,
    Busy,
    Missing,
    Bad,
}

fn tone(condition: &str, status: &str) -> Tone {
    match (condition, status) {
        (_, "") => Tone::Missing,
        ("Available", "False" | "Unknown") | ("Degraded" | "Failing", "True") => Tone::Bad,
        ("Progressing", "True") | ("Upgradeable", "False") | ("Progressing" | "Degraded", "Unknown") => Tone::Busy,
        _ => Tone::Calm,
    }
}

struct Piece<'a> {
    from: f64,
    to: f64,
    segment: &'a Segment,
    lasted: f64,
    tone: Tone,
    merged: usize,
}

/// The operators' conditions over the time of a run.
pub struct Chart<'a> {
    pub lanes: &'a Lanes,
    pub from: f64,
    pub to: f64,
    /// The actions, or the cases of a whole run.
    pub marks: Vec<Span>,
    pub blind: &'a [Span],
    /// About how many segments it may draw, so that a long night still opens at once.
    pub budget: usize,
}

impl Chart<'_> {
    fn visible<'s>(&self, segments: &'s [Segment]) -> &'s [Segment] {
        let first = segments.partition_point(|segment| segment.from <= self.from).saturating_sub(1);
        &segments[first..segments.partition_point(|segment| segment.from <= self.to).max(first)]
    }

    /// Draws the operators that are `wanted`, given their name and whether they changed in the span.
    pub fn render(&self, wanted: impl Fn(&str, bool) -> bool) -> Markup {
        let mut rows = Vec::new();
        for (operator, conditions) in &self.lanes.0 {
            if wanted(operator, conditions.values().any(|segments| self.visible(segments).len() > 1)) {
                let mut shown: Vec<_> =
                    conditions.iter().map(|(name, segments)| (operator, name, self.visible(segments))).collect();
                shown.retain(|(_, name, segments)| {
                    CORE.contains(&name.as_str())
                        || segments.len() > 1
                        || segments.iter().any(|segment| tone(name, &segment.status) == Tone::Bad)
                });
                shown.sort_by_key(|(_, name, _)| CORE.iter().position(|core| core == name).unwrap_or(CORE.len()));
                rows.extend(shown);
            }
        }
        let buckets = (self.budget / rows.len().max(1)).clamp(10, 400);
        let marks = self.marks.iter().step_by(self.marks.len().div_ceil(200).max(1));
        html! {
            @if !rows.is_empty() {
                .chart {
                    .axis { span { "0s" } span { (seconds((self.to - self.from) / 2.0)) } span { (seconds(self.to - self.from)) } }
                    (self.overlay("actions", "mark", marks))
                    (self.overlay("blind", "blind", self.blind.iter().filter(|span| span.to > self.from && span.from < self.to).take(200)))
                    @for (operator, condition, segments) in rows {
                        .name { (operator) " " b { (condition) } }
                        .lane { @for piece in self.pieces(condition, segments, buckets) { (self.piece(condition, &piece)) } }
                    }
                }
            }
        }
    }

    fn overlay<'s>(&self, name: &str, class: &str, spans: impl Iterator<Item = &'s Span>) -> Markup {
        let spans: Vec<_> = spans.collect();
        html! {
            @if !spans.is_empty() {
                .name { (name) }
                .lane { @for span in spans { (self.block(class, span.from, span.to, "", &format!("{} (at {})", span.why, seconds(span.from - self.from)))) } }
            }
        }
    }

    fn pieces<'s>(&self, condition: &str, segments: &'s [Segment], buckets: usize) -> Vec<Piece<'s>> {
        let width = if segments.len() > buckets { (self.to - self.from) / buckets as f64 } else { 0.0 };
        let mut pieces: Vec<Piece<'_>> = Vec::new();
        for (index, segment) in segments.iter().enumerate() {
            let from = segment.from.max(self.from);
            let to = segments.get(index + 1).map_or(self.to, |next| next.from);
            let piece =
                Piece { from, to, segment, lasted: to - from, tone: tone(condition, &segment.status), merged: 0 };
            match pieces.last_mut().filter(|last| from - last.from < width && piece.lasted < width) {
                Some(last) if piece.tone > last.tone => {
                    *last = Piece { from: last.from, merged: last.merged + 1, ..piece }
                }
                Some(last) => (last.to, last.merged) = (to, last.merged + 1),
                None => pieces.push(piece),
            }
        }
        pieces
    }

    fn piece(&self, condition: &str, piece: &Piece<'_>) -> Markup {
        let class = match piece.tone {
            Tone::Calm => "calm",
            Tone::Busy => "busy",
            Tone::Missing => "missing",
            Tone::Bad => "bad",
        };
        let Segment { status, detail, .. } = piece.segment;
        let status = if status.is_empty() { "absent" } else { status };
        let merged =
            if piece.merged > 0 { format!("; the worst of {} changes here", piece.merged + 1) } else { String::new() };
        let tip = format!(
            "{condition}={status} at {}, for {}{merged}\n{detail}",
            seconds(piece.segment.from - self.from),
            seconds(piece.lasted)
        );
        self.block(class, piece.from, piece.to, status, tip.trim_end())
    }

    fn block(&self, class: &str, from: f64, to: f64, label: &str, tip: &str) -> Markup {
        let percent = |time: f64| ((time - self.from) / (self.to - self.from).max(1e-6) * 100.0).clamp(0.0, 100.0);
        let left = percent(from);
        let width = percent(to) - percent(from);
        html! {
            i class=(class) tabindex="0" data-tip=(tip) data-late[left > 55.0] style={ "left:" (format!("{left:.2}")) "%;width:" (format!("{width:.2}")) "%" } {
                @if width > 6.0 { (label) }
            }
        }
    }
}
