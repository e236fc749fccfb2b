//! A random case, each of whose actions can be made.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::stock::{ARTICLES, Article};

pub struct Script {
    pub text: String,
    /// The articles that it acts on.
    pub touched: Vec<&'static Article>,
}

fn patch(article: &Article, random: &mut Rng) -> Value {
    let number = random.u32(10..20);
    let operation = |op: &str, path: String, value: Value| json!({"json": [{"op": op, "path": path, "value": value}]});
    let mut patch = match (random.u8(0..6), article.list) {
        (0, _) => json!({"merge": {"metadata": {"annotations": {"note": number.to_string()}}}}),
        (1, _) if article.kind == "service" => {
            json!({"merge": {"spec": {"type": random.choice(["ClusterIP", "LoadBalancer"])}}})
        }
        (1, Some((list, _))) => operation("add", format!("{list}/0"), article.item(random.u32(100..999))),
        (2, Some((list, _))) => operation("replace", format!("{list}/1"), article.item(random.u32(100..999))),
        (3, Some((list, _))) => {
            json!({"json": [{"op": "move", "from": format!("{list}/2"), "path": format!("{list}/0")}]})
        }
        _ => operation("replace", article.field.into(), article.value(number)),
    };
    patch["object"] = article.object().into();
    json!({"patch": patch})
}

pub fn generate(random: &mut Rng) -> Script {
    // A few objects at a time, so that the actions on one pile up.
    let touched: Vec<_> = (0..random.usize(1..5)).map(|_| &ARTICLES[random.usize(..ARTICLES.len())]).collect();
    let mut deleted = BTreeSet::new();
    let mut steps = Vec::new();
    for _ in 0..random.usize(2..9) {
        let article = touched[random.usize(..touched.len())];
        let object = article.object();
        match random.u8(0..10) {
            0 if !steps.is_empty() => {
                deleted.clear();
                steps.push(json!({"restore": "all"}));
            }
            _ if deleted.remove(&object) => steps.push(json!({"apply": article.manifest()})),
            1 => steps.push(json!({"apply": article.twin()})),
            2..5 if article.is_replaceable => {
                let is_gone = json!({"object": object, "settles": "absent", "for": "1s", "within": "1h"});
                steps.push(json!({"delete": object, "expect": [is_gone]}));
                deleted.insert(object);
            }
            _ => steps.push(patch(article, random)),
        }
    }
    steps.push(json!({"expect": [{"object": "ns/default", "is": "present"}]}));
    let steps: String = steps.iter().map(|step| format!("  - {step}\n")).collect();
    Script { text: format!("recover-within: 1h\nsteps:\n{steps}"), touched }
}
