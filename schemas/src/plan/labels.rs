//! Parses a segment's CSV file, accepting common separators and column names.

use super::Labels;

/// Parses the file. The header is the first row that names both columns, with any separator.
pub(super) fn parse(text: &str) -> Result<Labels, String> {
    let text = text.trim_start_matches('\u{feff}');
    let found = [b',', b';', b'\t', b'|'].into_iter().find_map(|separator| {
        let mut builder = csv::ReaderBuilder::new();
        let builder =
            builder.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
        let mut rows = builder.from_reader(text.as_bytes()).into_records();
        let columns = rows.by_ref().flatten().find_map(|row| {
            let column = |names: &[&str]| {
                row.iter().position(|it| {
                    names.contains(&&*it.to_lowercase().replace([' ', '-', '.'], "_"))
                })
            };
            let tenant = column(&["tenant", "tenant_id"]);
            Some((
                tenant.is_some(),
                tenant.or(column(&["user", "user_id"]))?,
                column(&["label", "segment"])?,
            ))
        })?;
        Some((columns, rows))
    });
    let ((is_by_tenant, id, label), rows) =
        found.ok_or("no row names the columns `tenant` or `user`, and `label`")?;
    let mut labels = Labels { is_by_tenant, ..Labels::default() };
    let mut spellings = std::collections::HashMap::new();
    for row in rows {
        let row = row.map_err(|error| error.to_string())?;
        let [Some(id), Some(label)] = [id, label].map(|it| row.get(it).filter(|it| !it.is_empty()))
        else {
            continue;
        };
        let label = spellings.entry(label.to_lowercase()).or_insert(label.to_owned());
        if labels.by_id.insert(id.into(), label.clone()).is_some_and(|other| other != *label) {
            return Err(format!(
                "line {}: this id already has another label",
                row.position().map_or(0, |it| it.line())
            ));
        }
    }
    Some(labels).filter(|it| !it.by_id.is_empty()).ok_or("no row has an id and a label".into())
}
