//! Logs as gateways and people really write them.

use uptake_gateway_logs::Outcome::{self, *};
use uptake_gateway_logs::{Log, Mapping};

const TIME: &str = "2026-03-10T10:00:14.511Z";

async fn read(text: String) -> Log {
    let log = uptake_gateway_logs::read(text.into(), Mapping::default()).await.unwrap();
    assert_eq!(log.bad_rows, []);
    log
}

fn outcomes(log: &Log) -> Vec<Outcome> {
    log.records.iter().map(|record| record.outcome).collect()
}

fn json_call(status: u16) -> String {
    format!(r#"{{"time":"{TIME}","tool":"get","status":{status},"duration_ms":4}}"#) + "\n"
}

#[tokio::test]
async fn an_outcome_is_read_however_it_is_spelled() {
    for (columns, cells, expected) in [
        ("Result", "Bad Gateway", Unreachable),
        ("Result", "Too Many Requests", Denied),
        ("Result", "Error: could not reach the upstream server", Unreachable),
        ("Response", "502 Bad Gateway (upstream closed the connection)", Unreachable),
        ("Response", "500 orders were found in the last week", Unknown),
        ("Result", "the log shows no error since this morning", Unknown),
        ("Result", "No route to host", Unreachable),
        ("Result", "No Content", Answered),
        ("HTTP Code,Result", "200,error", Failed),
        ("HTTP Code,Result", "200,No errors found", Answered),
        ("HTTP Code,Result", "200,450", Answered),
        ("HTTP Code,Result", "200,0 results", Answered),
        ("Result", "-32602: Invalid params for the tool", Failed),
        ("upstream_status", "\"502, 200\"", Answered),
        ("upstream_status", "\"200 : 504\"", TimedOut),
        ("result_code", "0", Unknown),
        ("status,response_flags", "0,-", Unreachable),
        ("status,error", "500,connection rejected by the upstream", Unreachable),
        ("Verdict,error", "bad,", Unknown),
        ("error", "", Answered),
    ] {
        let log = read(format!("time,tool,{columns}\n{TIME},get,{cells}\n")).await;
        assert_eq!(outcomes(&log), [expected], "{columns}: {cells}");
    }
}

#[tokio::test]
async fn a_hang_up_that_two_listeners_log_is_one_failed_call() {
    for (inner_ending, outer_ms) in
        [(r#"200,"response_flags":"-""#, 51), (r#"0,"response_flags":"DC""#, 20)]
    {
        let inner = format!(
            r#"{{"start_time":"2026-03-10T10:00:14.514Z","duration":46,"method":"POST","mcp.method.name":"tools/call","response_code":{inner_ending}}}"#
        );
        let outer = format!(
            r#"{{"start_time":"{TIME}","duration":{outer_ms},"method":"POST","mcp.method.name":null,"response_code":0,"response_flags":"DC"}}"#
        );
        assert_eq!(outcomes(&read(format!("{inner}\n{outer}\n")).await), [HungUp]);
    }
}

#[tokio::test]
async fn json_records_are_found_among_other_lines() {
    let calls = json_call(200) + &json_call(502);
    let housekeeping = format!(r#"{{"time":"{TIME}","task":"rotate keys","status":"failed"}}"#);
    for text in [
        "INFO loading a plugin\n".repeat(200) + &calls,
        calls.lines().map(|line| format!("pod-1\t{line}\n")).collect::<Vec<_>>().concat(),
        format!("{calls}{housekeeping}\n"),
    ] {
        assert_eq!(outcomes(&read(text.clone()).await), [Answered, Unreachable], "{text}");
    }
}

#[tokio::test]
async fn a_json_line_above_a_text_log_does_not_hide_it() {
    let line = "10.0.0.1 - - [10/Mar/2026:10:00:14 +0000] \"POST /mcp HTTP/1.1\" 200 12\n";
    let log = read(format!("{{\"message\":\"starting\"}}\n{}", line.repeat(3))).await;
    assert_eq!((log.preset.as_str(), log.records.len()), ("nginx", 3));
}

#[tokio::test]
async fn contextforge_is_recognised_before_any_tool_call_has_finished() {
    let refused = format!(
        r#"{{"timestamp":"{TIME}","levelname":"INFO","component":"http_gateway","correlation_id":"a1","request_method":"POST","request_path":"/mcp","response_status_code":401}}"#
    );
    let log = read(refused).await;
    assert_eq!((log.preset.as_str(), outcomes(&log)), ("contextforge", vec![Denied]));
}
