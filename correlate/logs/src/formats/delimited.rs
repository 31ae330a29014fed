//! Reads CSV and other delimited text.

use crate::Unreadable;
use crate::reader::Reader;

/// How many rows to search for the header, since a title and notes may come before it.
const ROWS_ABOVE: usize = 30;

fn rows(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}

/// Reads a delimited log. The header is the widest of the first rows that has a time column, trying
/// each separator.
pub(super) fn read(text: &str, reader: &mut Reader) -> Result<(), Unreadable> {
    let mut starts = Vec::new();
    for separator in *b",;\t|" {
        let first = rows(text, separator).into_records().take(ROWS_ABOVE).enumerate();
        starts.extend(first.filter_map(|(place, row)| {
            Some((
                separator,
                place,
                row.ok()?.iter().map(|it| it.trim().to_owned()).collect::<Vec<_>>(),
            ))
        }));
    }
    starts.sort_by_key(|(_, place, cells)| {
        (std::cmp::Reverse(cells.iter().filter(|it| !it.is_empty()).count()), *place)
    });
    let found = starts.iter().find(|(_, _, columns)| reader.choose(columns, None).is_ok());
    // If no row qualifies, use the likeliest header, so that the error says what is missing.
    let (separator, place, columns) =
        found.or(starts.first()).ok_or(Unreadable::of("it is empty"))?;
    let layout = reader.choose(columns, None)?;
    let slots: Vec<_> = columns.iter().map(|name| layout.slot(name)).collect();
    reader.numbers.usual = (*separator == b';').then_some(',').filter(|_| text.contains(','));

    let (mut all, mut row, mut line, mut counted) =
        (rows(text, *separator), csv::StringRecord::new(), 1, 0);
    for number in 0.. {
        if !all.read_record(&mut row).map_err(Unreadable::of)? {
            break;
        }
        // Count lines here: the parser's position may be several blank lines before the row.
        let from = row.position().map_or(0, |it| it.byte() as usize);
        let start = text.len() - text[from..].trim_start_matches(['\r', '\n']).len();
        let passed = &text.as_bytes()[counted..start];
        let ends = |end: u8| passed.iter().filter(|&&it| it == end).count();
        line += if passed.ends_with(b"\r") { ends(b'\r') } else { ends(b'\n') } as u32;
        counted = start;
        // Concatenated exports repeat their header.
        let is_header = || row.iter().map(str::trim).eq(columns.iter().map(String::as_str));
        if number <= *place || row.iter().all(|it| it.trim().is_empty()) || is_header() {
            continue;
        }
        let quotes = || text[start..all.position().byte() as usize].matches('"').count();
        if row.iter().skip(slots.len()).any(|it| !it.is_empty()) {
            reader.reject(
                line,
                format!("it has {} cells, but the header has {}", row.len(), slots.len()),
            );
        } else if row.as_slice().contains('\n') && (quotes() % 2 == 1 || row.len() < slots.len()) {
            return Err(Unreadable(format!("line {line}: a quote is not closed")));
        } else {
            reader.row(line, slots.iter().copied().zip(&row))?;
        }
    }
    Ok(())
}
