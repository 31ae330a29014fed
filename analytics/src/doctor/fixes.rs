//! The steps that would supply what the latest calls lack.

use itertools::Itertools;
use uptake_query::CallField;

use super::fields::{FIELDS, Supplier};
use super::{Counts, FieldCoverage};

fn names(fields: &[CallField]) -> String {
    fields.iter().map(|field| field.name()).join(", ")
}

/// The command that puts the server behind the tap.
fn launch(counts: &Counts, server: &str) -> String {
    // The name came with the spans, and this line is there to be pasted into a shell.
    let is_plain = server.chars().all(|it| it.is_alphanumeric() || "-_.:".contains(it));
    let service = if is_plain { server } else { "NAME" };
    let wrap = format!("`uptake wrap --service {service} -- CMD`");
    let proxy = format!("`uptake proxy --service {service} --upstream URL --listen ADDR`");
    match ["piped", "on_http"].map(|it| counts.of(it)[0] > 0) {
        [true, false] => wrap,
        [false, true] => proxy,
        _ => format!("{wrap} for stdio, or {proxy} for HTTP"),
    }
}

/// The fix for fields that the tap would supply by itself.
fn by_tap(fields: &[CallField], counts: &Counts, server: &str) -> String {
    let is_tapped =
        counts.of("tapped")[0] == counts.of("seen")[0] || counts.holds_since("tapped").is_some();
    match fields {
        _ if !is_tapped => {
            format!("For {}: launch the server as {}.", names(fields), launch(counts, server))
        }
        [CallField::ServerVersion] => {
            "For server_version: give the server a version, which it then reports in serverInfo."
                .into()
        }
        _ => format!(
            "For {}: the messages did not carry it. See \"What it cannot see\" in docs/tap.md.",
            names(fields)
        ),
    }
}

/// The fix for fields that say who called. The tap knows them only if it is told where to look.
fn by_token(fields: &[CallField], counts: &Counts) -> String {
    let by_proxy = "have callers send a bearer token, or give `uptake proxy` --user-header, --tenant-header or --tenant-claim";
    let by_wrap = "give `uptake wrap` --user and --tenant";
    match fields {
        _ if counts.of("on_http")[0] > 0 => format!("For {}: {by_proxy}.", names(fields)),
        _ if !counts.is_over_stdio() => {
            format!(
                "For {}: over HTTP, {by_proxy}. Over stdio, which has no token, {by_wrap}.",
                names(fields)
            )
        }
        [CallField::TokenId] => {
            "For token_id: nothing can be done, since stdio has no token.".into()
        }
        [others @ .., CallField::TokenId] | others => format!("For {}: {by_wrap}.", names(others)),
    }
}

/// The one that supplies the most comes first.
pub(super) fn fixes(coverage: &[FieldCoverage], counts: &Counts, server: &str) -> Vec<String> {
    if counts.of("seen")[0] == 0 {
        return vec![format!("Launch the server as {}.", launch(counts, server))];
    }
    let lacking = |supplier: Supplier| {
        let fields = FIELDS
            .iter()
            .zip(coverage)
            .filter(|(it, found)| it.supplier == supplier && found.needs_a_fix());
        Some(fields.map(|(needed, _)| needed.field).collect_vec())
            .filter(|fields| !fields.is_empty())
    };
    let by_sampler = (counts.of("rate_unstated")[0] + counts.of("rate_of_caller")[0] > 0).then(|| {
        "For sampling: give the server the sampler in docs/instrumenting.md, which records every call \
         whatever its caller decided."
            .into()
    });
    let all = [
        lacking(Supplier::Tap).map(|fields| by_tap(&fields, counts, server)),
        by_sampler,
        lacking(Supplier::Token).map(|fields| by_token(&fields, counts)),
        lacking(Supplier::Plan).map(|_| "For tier: give each tool a tier in rollout.toml.".into()),
        lacking(Supplier::Resource).map(|_| {
            "For environment: set OTEL_RESOURCE_ATTRIBUTES=deployment.environment.name=production.".into()
        }),
    ];
    all.into_iter().flatten().collect()
}
