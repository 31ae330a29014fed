//! The result as a table, in order of time.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray,
    TimestampNanosecondArray, new_null_array,
};
use arrow::compute::interleave;
use arrow::datatypes::Field;
use arrow::error::ArrowError;
use itertools::Itertools;
use uptake_gateway_logs::{Outcome, Text};
use uptake_schemas::correlation_schema;

use crate::classes::{Class, Line};
use crate::pairing::Pairing;

const BATCH_ROWS: usize = 8192;

fn array<A: Array + FromIterator<T> + 'static, T>(
    lines: &[Line],
    value: impl Fn(&Line) -> T,
) -> ArrayRef {
    Arc::new(lines.iter().map(value).collect::<A>())
}

fn words<'a>(lines: &[Line], value: impl Fn(&Line) -> Option<&'a str>) -> ArrayRef {
    array::<StringArray, _>(lines, value)
}

fn times(lines: &[Line], value: impl Fn(&Line) -> Option<i64>) -> ArrayRef {
    Arc::new(lines.iter().map(value).collect::<TimestampNanosecondArray>().with_timezone("UTC"))
}

impl Pairing<'_> {
    /// Builds the result table. Each batch of calls is freed once its last row is placed, so that
    /// calls are not held in memory twice.
    pub fn into_rows(mut self, lines: &[Line]) -> Result<Vec<RecordBatch>, ArrowError> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let wave = 2 * cores * BATCH_ROWS;
        let mut last_use = vec![0; self.ours.batches.len()];
        for (place, call) in
            lines.iter().enumerate().filter_map(|(place, it)| Some((place, it.call?)))
        {
            last_use[self.ours.held[call as usize].place.0 as usize] = place / wave;
        }
        let mut batches = Vec::new();
        for (number, lines) in lines.chunks(wave).enumerate() {
            let made = std::thread::scope(|scope| {
                let making = lines
                    .chunks(BATCH_ROWS)
                    .map(|lines| scope.spawn(|| self.batch(lines)))
                    .collect_vec();
                making
                    .into_iter()
                    .map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                    .collect::<Result<Vec<_>, _>>()
            });
            batches.extend(made?);
            for (spent, _) in
                self.ours.batches.iter_mut().zip(&last_use).filter(|it| *it.1 == number)
            {
                *spent = RecordBatch::new_empty(spent.schema());
            }
        }
        Ok(batches)
    }

    fn batch(&self, lines: &[Line]) -> Result<RecordBatch, ArrowError> {
        // An earlier attempt refers to its request's line, but takes no values from it.
        let logged = |line: &Line| line.record.filter(|_| line.class != Class::Retried);
        let record = |line: &Line| logged(line).map(|it| &self.log.records[it as usize]);
        let alone =
            lines.iter().filter(|it| it.call.is_none()).filter_map(|it| it.record).collect_vec();
        let place = |call: u32| self.ours.held[call as usize].place;
        let sources = lines
            .iter()
            .filter_map(|it| it.call)
            .map(|it| place(it).0)
            .dedup()
            .sorted_unstable()
            .dedup()
            .collect_vec();
        let mut of_log = 0..;
        let mut find = |line: &Line| match line.call.map(place) {
            Some((batch, row)) => (sources.partition_point(|&it| it < batch), row as usize),
            None => (sources.len(), of_log.next().unwrap_or_default()),
        };
        let places = lines.iter().map(&mut find).collect_vec();

        // Use the call's value, or the log's for a record with no call.
        let ours = |field: &Field| {
            let said = |text| {
                Arc::new(StringArray::from_iter(alone.iter().map(|&it| self.text(it, text))))
            };
            let tool = |&it: &u32| self.names.spelling(self.record(it).tool);
            let otherwise: ArrayRef = match &**field.name() {
                "tool" => Arc::new(StringArray::from_iter(alone.iter().map(tool))),
                "trace_id" => said(Text::TraceId),
                "request_id" => said(Text::RequestId),
                "session_id" => said(Text::SessionId),
                "jsonrpc_id" => said(Text::JsonrpcId),
                _ => new_null_array(field.data_type(), alone.len()),
            };
            let columns = sources
                .iter()
                .filter_map(|&it| self.ours.batches[it as usize].column_by_name(field.name()));
            interleave(
                &columns.chain([&otherwise]).map(|it| it as &dyn Array).collect_vec(),
                &places,
            )
        };
        let added = |line: &Line| {
            let record = record(line).filter(|it| !it.outcome.is_failure() && !line.was_retried)?;
            Some(
                ((record.duration_ms? - self.ours.number(line.call?, "duration_ms")?) * 1e6)
                    .round()
                    / 1e6,
            )
        };
        let column = |field: &Arc<Field>| {
            Ok(match &**field.name() {
                "time" if self.ours.by_end => times(lines, |it| {
                    Some(
                        it.time
                            - it.call
                                .and_then(|it| self.ours.number(it, "duration_ms"))
                                .map_or(0, |ms| (ms * 1e6) as i64),
                    )
                }),
                "time" => times(lines, |it| Some(it.time)),
                "class" => words(lines, |it| Some(it.class.into())),
                "matched_by" => words(lines, |it| it.by.map(Into::into)),
                "outcome_mismatch" => array::<BooleanArray, _>(lines, |it| self.disagree(it)),
                "side" => words(lines, |it| self.side(it)),
                "line" => array::<Int64Array, _>(lines, |it| {
                    Some(i64::from(self.log.records[it.record? as usize].line))
                }),
                "gateway_time" => times(lines, |it| Some(record(it)?.time.0)),
                "gateway_tool" => words(lines, |it| self.text(logged(it)?, Text::Tool)),
                "gateway_status" => words(lines, |it| self.text(logged(it)?, Text::Status)),
                "gateway_outcome" => words(lines, |it| {
                    Some(record(it)?.outcome).filter(|&it| it != Outcome::Unknown).map(Into::into)
                }),
                "gateway_ms" => array::<Float64Array, _>(lines, |it| record(it)?.duration_ms),
                "added_ms" => array::<Float64Array, _>(lines, added),
                "shareable" => array::<BooleanArray, _>(lines, |it| Some(it.is_shareable)),
                _ => ours(field)?,
            })
        };
        RecordBatch::try_new(
            correlation_schema(),
            correlation_schema().fields().iter().map(column).collect::<Result<_, ArrowError>>()?,
        )
    }
}
