//! Each role alone, and several of one role.

use serde_json::Value;

use crate::cluster::{encode, send};
use crate::harness::{Folder, client, wait_until, wait_until_refined};
use crate::hosted::token;
use crate::spans::*;

#[test]
fn each_role_does_its_own_part_and_no_other() {
    let folder = Folder::new();
    let (collector, web) = (folder.node("collector"), folder.node("web"));
    let calls = || {
        web.get("/api/v1/projects/default/metrics").parse::<Value>().unwrap()["totals"]["calls"]
            .clone()
    };
    assert!(send(&collector.url, &encode([call("get")])));
    assert_eq!(calls(), 1);
    assert_eq!(collector.metric("inbox_spans"), 1);
    assert_eq!(collector.metric("refining") + web.metric("refining"), 0);
    let refiner = folder.node("refiner");
    wait_until_refined(&folder);
    assert_eq!(calls(), 1);
    for node in [&collector, &refiner] {
        assert_eq!(node.get("/healthz"), "ok\n");
        let data = client().get(format!("{}/api/v1/projects/default/metrics", node.web));
        assert_eq!(data.send().unwrap().status(), 404);
    }
}

#[test]
fn refiners_split_the_projects_and_one_takes_all_when_the_other_goes() {
    let mut folder = Folder::new();
    folder.join(&[]);
    for project in ["blue", "red"] {
        folder.succeed(&["project", "create", project]);
    }
    let [first, mut second] = [(); 2].map(|()| folder.node("refiner"));
    let owns = |node: &crate::node::Node| {
        ["blue", "red"].map(|it| node.metric(&format!("refining{{project=\"{it}\"}}")))
    };
    wait_until("each has one", || [owns(&first), owns(&second)] == [[1, 0], [0, 1]]);
    drop(first);
    wait_until("the other has both", || owns(&second) == [1, 1]);
    assert!(second.process.terminate().success());
    assert!(folder.path().join("uptake-data/refiners").read_dir().unwrap().next().is_none());
}

#[test]
fn a_session_holds_on_every_web_node_and_ends_on_all() {
    let folder = Folder::new();
    let secret = token(&folder, "red", "read");
    let [one, other] = [(); 2].map(|()| {
        let mut process = crate::harness::Process::spawn(&mut folder.command(&[
            "serve",
            "--role",
            "web",
            "--require-auth",
            "--web",
            ":0",
        ]));
        (process.announced(["Dashboard"])[0].clone(), process)
    });
    let sign_in = client().post(format!("{}/sign-in/token", one.0)).body(format!("token={secret}"));
    let reply = sign_in.header("content-type", "application/x-www-form-urlencoded").send().unwrap();
    let mut cookies =
        reply.headers().get_all("set-cookie").into_iter().map(|it| it.to_str().unwrap());
    let cookie =
        cookies.find(|it| it.starts_with("uptake_session=")).unwrap().split(';').next().unwrap();
    let status = |web: &str| {
        client()
            .get(format!("{web}/projects/red"))
            .header("cookie", cookie)
            .send()
            .unwrap()
            .status()
    };
    assert_eq!([status(&one.0), status(&other.0)], [200, 200]);
    let sign_out = client().post(format!("{}/sign-out", other.0)).header("origin", &other.0);
    sign_out.header("cookie", cookie).send().unwrap();
    assert_eq!([status(&one.0), status(&other.0)], [401, 401]);
}

#[test]
fn a_web_node_alone_sets_aside_the_damage_that_it_meets() {
    let folder = Folder::with([call("get")]);
    let calls = folder.files().into_iter().find(|it| it.iter().any(|it| it == "calls")).unwrap();
    std::fs::write(calls, "damaged").unwrap();
    let web = folder.node("web");
    let reply =
        client().get(format!("{}/api/v1/projects/default/metrics", web.url)).send().unwrap();
    assert!(reply.status().is_server_error());
    wait_until("it is quarantined", || web.metric("damaged_files") == 1);
}
