//! Seeded properties of the reader.
//!
//! To fuzz with fresh seeds, set `LOADPROOF_FUZZ_SECONDS`. Each input is first written to `LOADPROOF_FUZZ_INPUT`.

use std::{
    env, fs,
    time::{Duration, Instant},
};

use fastrand::Rng;
use loadproof_model::user_file;
use serde_json::{Value, json};

use super::{contents, images, read};

const KEYS: &str = "image Image imageName images containers initContainers container steps volumes reference \
    repository registry tag newTag name value env params values kind apiVersion metadata spec status <<";

const PIECES: &str = "{{ .Values.a }}|{{|}}|{|}|[|]|---\n|...\n|&a |*a|<<: *a\n|? |- |: |\"|'|\\|\\u00e9|#|\t|\r|\n|\
    \u{a0}|\u{feff}|\u{2028}|é|!!binary |!!set |!x |>-\n|%YAML 1.1\n|ko://a|$(a)|${a}|@sha256:|a.test/b:c|1e999|~|```";

/// Objects of several shapes, and the images that they ask for.
fn objects(random: &mut Rng) -> (Vec<Value>, Vec<String>) {
    let (mut objects, mut names) = (Vec::new(), Vec::new());
    for index in 0..random.usize(1..4) {
        let registry = ["", "team/", "example.test/", "localhost:5001/a/"][random.usize(..4)];
        let image = format!("{registry}app-{index}:v{}", random.u8(..));
        let container = json!({"name": "main", "image": image, "env": [{"name": "A", "value": "é: b\nc"}]});
        let pod = json!({"containers": [container], "volumes": [{"name": "scratch", "emptyDir": {}}]});
        let (version, kind, spec) = match random.u8(..6) {
            0 => ("v1", "Pod", pod),
            1 => ("apps/v1", "Deployment", json!({"replicas": 2, "template": {"spec": pod}})),
            2 => ("v1", "Pod", json!({"volumes": [{"name": "data", "image": {"reference": image}}]})),
            3 => ("example.test/v1", "Task", json!({"steps": [container, {"image": "$(params.image)"}]})),
            4 => ("example.test/v1", "Database", json!({"imageName": image, "paused": false})),
            _ => ("example.test/v1", "Release", json!({"values": {"image": {"repository": "a"}, "job": pod}})),
        };
        let stale = json!({"containers": [{"image": "old:v0"}]});
        objects.push(
            json!({"apiVersion": version, "kind": kind, "metadata": {"name": "a"}, "spec": spec, "status": stale}),
        );
        names.push(image);
    }
    (objects, names)
}

fn yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap()
}

/// One of the ways in which tools write objects.
fn written(objects: &[Value], random: &mut Rng) -> String {
    let list = json!({"kind": "List", "items": objects});
    let each = |write: fn(&Value) -> String, between| objects.iter().map(write).collect::<Vec<_>>().join(between);
    match random.u8(..6) {
        0 => list.to_string(),
        1 => yaml(&list),
        2 => each(|object| format!("{object:#}"), "\n"),
        3 => each(Value::to_string, "\n---\n"),
        _ => each(yaml, "\n---\n# Source: a.yaml\n"),
    }
}

/// One of the ways in which editors and shells save text.
fn saved(text: &str, random: &mut Rng) -> Vec<u8> {
    match random.u8(..8) {
        0 => text.replace('\n', "\r\n").into(),
        1 => format!("\u{feff}{text}").into(),
        2 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => text.into(),
    }
}

#[test]
fn every_way_of_writing_gives_exactly_the_images() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let (objects, names) = objects(random);
        let text = written(&objects, random);
        let found = read(saved(&text, random).as_slice()).unwrap_or_else(|error| panic!("{error}\n{text}"));
        assert_eq!(images(&found), names, "{text}");
    }
}

#[test]
fn no_slip_on_one_line_loses_an_image_in_silence() {
    for seed in 0..500 {
        let random = &mut Rng::with_seed(seed);
        let (objects, names) = objects(random);
        let text = objects.iter().map(yaml).collect::<Vec<_>>().join("---\n");
        let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
        let index = random.usize(..lines.len());
        lines[index] = match (&*lines[index], random.bool()) {
            ("---", _) => String::new(),
            (line, true) => line.replacen("image", "Image", 1).replacen("containers", "Containers", 1),
            (line, false) => line.replacen("  ", "\u{a0}\u{a0}", 1),
        };
        let text = lines.join("\n");
        match contents(&text) {
            Ok(contents) => {
                let told = contents.unchecked.iter().map(|field| &field.text);
                let all: Vec<&String> = contents.uses.iter().map(|found| &found.image).chain(told).collect();
                assert!(names.iter().all(|name| all.contains(&name)), "{text}");
            }
            Err(error) => assert!(error.contains("line "), "{error}\n{text}"),
        }
    }
}

#[test]
fn mutated_manifests_are_read_or_refused() {
    let Ok(seconds) = env::var("LOADPROOF_FUZZ_SECONDS") else {
        return (0..1500).for_each(|seed| is_read_or_refused(&mutated(&mut Rng::with_seed(seed))));
    };
    let (end, mut random) = (Instant::now() + Duration::from_secs(seconds.parse().unwrap()), Rng::new());
    let (kept, mut count) = (env::var("LOADPROOF_FUZZ_INPUT").unwrap(), 0_u64);
    while Instant::now() < end {
        let input = mutated(&mut random);
        fs::write(&kept, &input).unwrap();
        is_read_or_refused(&input);
        count += 1;
    }
    println!("{count} inputs");
}

fn is_read_or_refused(input: &[u8]) {
    let Some(text) = user_file::decode(input) else { return assert!(read(input).is_err()) };
    let Ok(contents) = contents(&text) else { return };
    assert!(!images(&contents).contains(&""), "{text}");
    let lines = 1..=text.lines().count();
    assert!(contents.unchecked.iter().filter_map(|field| field.line).all(|line| lines.contains(&line)), "{text}");
}

fn mutated(random: &mut Rng) -> Vec<u8> {
    let (mut objects, _) = objects(random);
    for _ in 0..random.u8(..4) {
        let index = random.usize(..objects.len());
        change_structure(&mut objects[index], random);
    }
    let mut lines: Vec<String> = written(&objects, random).lines().map(str::to_owned).collect();
    for _ in 0..random.u8(..3) {
        change_lines(&mut lines, random);
    }
    let mut bytes = saved(&lines.join("\n"), random);
    let at = random.usize(..=bytes.len());
    match random.u8(..10) {
        0 => bytes.truncate(at),
        1 => bytes.insert(at, random.u8(..)),
        2 => drop(bytes.drain(at..random.usize(at..=bytes.len()))),
        _ => {}
    }
    bytes
}

fn change_structure(value: &mut Value, random: &mut Rng) {
    let children: Vec<&mut Value> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(child) = random.choice(children).filter(|_| random.u8(..5) > 0) {
        return change_structure(child, random);
    }
    let (key, piece) = (pick(KEYS, ' ', random), pick(PIECES, '|', random));
    *value = match (value.take(), random.u8(..7)) {
        (Value::Object(mut fields), 0..3) => {
            fields.insert(key.to_owned(), piece.into());
            fields.into()
        }
        (old, 0 | 3) => json!({key: old}),
        (old, 4) => (0..random.choice([1, 1, 1, 97, 124]).unwrap()).fold(old, |inner, _| json!([inner])),
        (old, 5) => old.to_string().into(),
        (_, 6) => random.choice([Value::Null, json!(1.5), json!({}), json!("")]).unwrap(),
        _ => piece.repeat(random.choice([1, 1, 300]).unwrap()).into(),
    };
}

fn change_lines(lines: &mut [String], random: &mut Rng) {
    let (one, other) = (random.usize(..lines.len()), random.usize(..lines.len()));
    let at = lines[one].floor_char_boundary(random.usize(..=lines[one].len()));
    match random.u8(..8) {
        0 => lines.swap(one, other),
        1 => lines[one].clear(),
        2 => lines[one] = format!("{}\n{}", lines[one], lines[other]),
        3 => lines[one] = format!("{}{}", " ".repeat(random.usize(..9)), lines[one].trim_start()),
        4 => {
            lines[one] = lines[one].replacen(':', ": &a", 1);
            lines[other] = format!("{}: *a", lines[other].split(':').next().unwrap_or_default());
        }
        _ => lines[one].insert_str(at, pick(PIECES, '|', random)),
    }
}

fn pick(all: &'static str, separator: char, random: &mut Rng) -> &'static str {
    random.choice(Vec::from_iter(all.split(separator))).unwrap()
}
