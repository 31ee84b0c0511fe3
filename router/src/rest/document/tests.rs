use super::*;

const JSON: &str = r#"{"app":{"name":"a\"b","seconds":{"entry":{"key":"x"},"entry":{"key":"y"}},"none":[],"labels":["*"],"gone":null,"share":30.000002,"asks":[{"size":1},{"size":2}]}}"#;
const XML: &str = r#"<?xml version="1.0" encoding="UTF-8" standalone="yes"?><app><name>a&quot;b</name><seconds><entry><key>x</key></entry><entry><key>y</key></entry></seconds><none/><empty></empty><info xsi:type="fair"><share>1</share></info></app>"#;

fn parse(format: Format, text: &str) -> Result<Document<'_>, Malformed> {
    Document::parse(format, text.as_bytes(), "app")
}

#[test]
fn a_document_is_written_back_with_its_quirks() {
    for (format, text) in [(Format::Json, JSON), (Format::Xml, XML)] {
        let mut document = parse(format, text).unwrap();
        assert_eq!(document.root.child_mut("seconds").unwrap().all_mut("entry").count(), 2);
        assert_eq!(document.write(), text);
    }
}

#[test]
fn both_formats_read_alike() {
    for (format, text) in [(Format::Json, JSON), (Format::Xml, XML)] {
        let root = parse(format, text).unwrap().root;
        assert_eq!(root.text_at("name").unwrap(), "a\"b");
        assert_eq!(root.text_at("seconds/entry/key").unwrap(), "x");
        assert_eq!(root.text_at("name/key"), None);
    }
    assert_eq!(parse(Format::Json, JSON).unwrap().root.value_at("asks/size"), Some(1));
    assert_eq!(parse(Format::Xml, XML).unwrap().root.child_mut("info").unwrap().declared_type().unwrap(), "fair");
}

#[test]
fn a_body_that_was_cut_short_is_malformed() {
    for (format, text) in [(Format::Json, JSON), (Format::Xml, XML)] {
        for end in 0..text.len() {
            assert!(parse(format, &text[..end]).is_err(), "{}", &text[..end]);
        }
    }
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let json = format!("{}1{}", r#"{"a":"#.repeat(100_000), "}".repeat(100_000));
    assert!(parse(Format::Json, &json).is_err());
    let xml = format!("{}{}", "<a>".repeat(100_000), "</a>".repeat(100_000));
    assert_eq!(parse(Format::Xml, &xml).unwrap().root.children_mut().len(), 1);
}

#[test]
fn text_stays_text() {
    for format in [Format::Json, Format::Xml] {
        let text = "</name>\"},&amp;é\n";
        let root = Element::record(format, "app", vec![Element::string(format, "name", text)]);
        let written = Document::new(root).write();
        assert_eq!(parse(format, &written).unwrap().root.text_at("name").unwrap(), text);
    }
}

#[test]
fn the_format_follows_the_accept_header() {
    for (accept, format) in [
        ("", Format::Json),
        ("*/*", Format::Json),
        ("Application/XML; charset=utf-8", Format::Xml),
        ("text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8", Format::Xml),
        ("application/xml;q=0.5, application/json", Format::Json),
    ] {
        assert_eq!(Format::accepted_by(accept), format, "{accept}");
    }
}
