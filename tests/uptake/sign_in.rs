//! Signing in with a real browser, at a real OpenID provider.

use serde_json::{Value, json};

use crate::harness::{Folder, Process, Server, pick};
use crate::peers::{drive, listen, node};
use crate::spans::*;

struct Company {
    folder: Folder,
    /// Under a path prefix.
    url: String,
    _running: (Process, Server),
}

impl Company {
    /// `root@acme.example` is the site's admin, and the project `default` has a call of `own_tool`.
    fn new() -> Self {
        // The provider must know the address before the server starts.
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let (folder, url) = (Folder::with([call("own_tool")]), format!("http://{address}/uptake"));
        let (provider, issuer) =
            listen(node("provider.mjs").arg(format!("{url}/sign-in/callback")));
        folder.write("secret.txt", "s3cret:+\n");
        folder.write(
            "uptake.toml",
            format!(
                "server.public_url = '{url}'\n[sign_in]\nissuer = '{issuer}'\nclient_id = 'uptake'\n\
                 client_secret.file = 'secret.txt'\nadmins = ['root@acme.example']"
            ),
        );
        let ports = ["--otlp-grpc", ":0", "--otlp-http", ":0", "--web", &address.to_string()];
        let server = folder.start_on(&[&["serve", "--config", "uptake.toml"], &ports[..]].concat());
        Self { folder, url, _running: (provider, server) }
    }
}

/// Has a browser take the steps. Each page that it reads must have its words.
#[track_caller]
pub fn assert_pages(steps: &Value, expected: &[&[&str]]) {
    let pages = drive(&mut node("browser.mjs"), steps);
    assert_eq!(pages.as_array().unwrap().len(), expected.len());
    for (page, words) in pages.as_array().unwrap().iter().zip(expected) {
        let page = page.as_str().unwrap();
        assert!(words.iter().all(|it| page.contains(it)), "wanted {words:?}: {page}");
        assert_eq!(page.contains("own_tool"), words.contains(&"own_tool"), "{page}");
    }
}

#[test]
#[ignore = "needs Chromium and an OpenID provider"]
fn people_sign_in_and_out_and_have_the_role_of_their_address_or_group() {
    let company = Company::new();
    let page = |path| format!("{}/projects/{path}", company.url);
    assert_pages(
        &json!([
            ["open", page("default?days=3000")],
            ["read"],
            ["sign_in", "root"],
            ["read"],
            ["click", "Projects"],
            ["fill", "New project", "billing"],
            ["click", "Create project"],
            ["fill", "E-mail", "group:Billing"],
            ["click", "Add member"],
            ["fill", "Plan", "server = 'billing-mcp'\nstag = 1"],
            ["click", "Save plan"],
            ["read"],
            ["fill", "Plan", "server = 'billing-mcp'\nstage = 1"],
            ["click", "Save plan"],
            ["click", "Create token"],
            ["read"],
            ["click", "Revoke"],
            ["click", "Yes, revoke it"],
            ["read"],
            ["click", "Sign out"],
            ["go", page("default")],
            ["read"],
            ["open", company.url],
            ["sign_in", "analyst"],
            ["read"],
            ["go", page("billing/settings")],
            ["read"],
            ["go", page("default")],
            ["read"],
            ["open", company.url],
            ["sign_in", "unverified-root"],
            ["read"],
        ]),
        &[
            &["Sign in with your company account"],
            &["/uptake/projects/default?days=3000\n", "root@acme.example", "own_tool"],
            &["did you mean `stage`?"],
            &["uptake_billing_"],
            &["revoked on"],
            &["Sign in with your company account"],
            &["analyst@acme.example", "billing", "No calls yet"],
            &["only the project's admins"],
            &["no access to a project `default`"],
            &["You are in no project yet", "no verified e-mail"],
        ],
    );
    let log =
        company.folder.succeed(&["project", "log", "--project", "billing", "--format", "json"]);
    assert_eq!(pick(&log.json(), &["author"]), json!([["root@acme.example"]; 5].to_vec()));
}

#[test]
#[ignore = "needs Chromium and an OpenID provider"]
fn an_id_token_that_is_not_right_in_every_way_is_refused() {
    let company = Company::new();
    company.folder.succeed(&["member", "add", "group:everyone"]);
    let cases = [
        ("resigned", "own_tool"),
        ("expired", "Expired"),
        ("wrongly-issued", "Invalid issuer"),
        ("wrongly-addressed", "Invalid audiences"),
        ("for-another-application", "issued to another application"),
        ("shared-with-no-party", "issued to another application"),
        ("replayed", "Invalid nonce"),
        ("forged", "Signature"),
    ];
    let (mut steps, mut expected) = (Vec::new(), Vec::new());
    for (name, words) in &cases {
        let then = if *name == "resigned" { words } else { &"Sign in with your company account" };
        steps.extend([json!(["open", company.url]), json!(["sign_in", name]), json!(["read"])]);
        steps.extend([json!(["go", company.url]), json!(["read"])]);
        expected.extend([words, then].map(std::slice::from_ref));
    }
    steps.extend([
        json!(["go", format!("{}/sign-in/callback?code=a&state=b", company.url)]),
        json!(["read"]),
    ]);
    expected.push(&["began in another browser"]);
    assert_pages(&steps.into(), &expected);
}

#[test]
#[ignore = "needs Chromium and an OpenID provider"]
fn two_tabs_sign_in_at_once_and_enter_adds_a_member() {
    let company = Company::new();
    assert_pages(
        &json!([
            ["open", company.url],
            ["click", "company account"],
            ["new_tab", format!("{}/projects/default/settings", company.url)],
            ["click", "company account"],
            ["tab", 0],
            ["log_in", "root"],
            ["read"],
            ["tab", 1],
            ["log_in", "root"],
            ["fill", "Plan", "# unsaved"],
            ["fill", "E-mail", "group:Billing"],
            ["press", "Enter"],
            ["read"],
        ]),
        &[
            &["root@acme.example", "own_tool"],
            &["The member is saved.", "group:Billing", "not saved yet"],
        ],
    );
}

#[test]
#[ignore = "needs Chromium and an OpenID provider"]
fn the_tokens_of_auth0_zitadel_okta_and_entra_id_are_understood() {
    let company = Company::new();
    let cases: [(&str, &[&str]); 6] = [
        ("auth0", &["auth0@acme.example", "own_tool"]),
        ("zitadel", &["zitadel@acme.example", "own_tool"]),
        ("okta", &["okta@acme.example", "own_tool"]),
        ("entra", &["entra@acme.example", "own_tool"]),
        ("entra-unverified", &["no verified e-mail", "in no project"]),
        ("entra-in-many-groups", &["did not name your groups", "in no project"]),
    ];
    for (name, _) in &cases[..5] {
        company.folder.succeed(&["member", "add", &format!("{name}@acme.example")]);
    }
    let visit = |(name, _): &(&str, _)| {
        [json!(["open", company.url]), json!(["sign_in", name]), json!(["read"])]
    };
    assert_pages(&cases.iter().flat_map(visit).collect(), &cases.map(|case| case.1));
}
