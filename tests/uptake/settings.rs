//! The settings page never loses work, and asks before it takes access away.

use reqwest::blocking::Response;
use serde_json::json;

use crate::harness::{Folder, pick};
use crate::hosted::{Hosted, json_of};
use crate::spans::*;

const PLAN: &str = "server = 'acme-mcp'\nstage = 1\n";
const PATH: &str = "/projects/red/settings";
const BROWSER: &str = "text/html,application/xhtml+xml,*/*;q=0.8";

/// An admin of the project `red`, who has signed in.
struct Admin {
    hosted: Hosted,
    token: String,
    cookie: String,
}

/// What a browser shows.
struct Page {
    status: u16,
    html: String,
}

fn unescape(html: &str) -> String {
    html.replace("&#39;", "'").replace("&#34;", "\"").replace("&#60;", "<").replace("&#62;", ">")
}

impl Page {
    fn after(&self, start: &str, end: &str) -> Option<String> {
        Some(self.html.split_once(start)?.1.split_once(end)?.0.to_owned())
    }

    fn plan(&self) -> String {
        self.after("stage = 1\">\n", "</textarea>").unwrap()
    }

    /// The action of the first button with this label.
    fn button(&self, label: &str) -> String {
        let before = self.html.split_once(&format!("\">{label}</button>")).expect(label).0;
        before.rsplit_once("value=\"").unwrap().1.into()
    }

    #[track_caller]
    fn says(self, status: u16, words: &str) -> Self {
        assert!(
            self.status == status && self.html.contains(words),
            "{} {}",
            self.status,
            self.html
        );
        self
    }
}

impl Admin {
    fn new() -> Self {
        let hosted = Hosted::new("");
        let token = hosted.token("red", "admin");
        let admin = Self { cookie: hosted.session(&token), hosted, token };
        admin.push(PLAN);
        admin
    }

    fn push(&self, plan: &str) {
        self.hosted.folder.write("pushed.toml", plan);
        self.run(&["plan", "push", "--plan", "pushed.toml"]);
    }

    fn run(&self, arguments: &[&str]) -> String {
        self.hosted.folder.succeed(&[arguments, &["--project", "red"]].concat()).stdout
    }

    fn stored(&self) -> serde_json::Value {
        json_of(self.hosted.get(&self.token, "/api/v1/projects/red/plan"))
    }

    fn show(&self, response: Response) -> Page {
        match response.headers().get("location") {
            Some(path) => self.open(path.to_str().unwrap()),
            None => Page {
                status: response.status().as_u16(),
                html: unescape(&response.text().unwrap()),
            },
        }
    }

    fn open(&self, path: &str) -> Page {
        self.show(self.hosted.request("GET", path).header("cookie", &self.cookie).send().unwrap())
    }

    /// Sends the page's form as a browser does, with these fields filled in.
    fn press(&self, page: &Page, label: &str, typed: &[(&str, &str)]) -> Page {
        let mut fields = std::collections::BTreeMap::from([
            ("action", page.button(label)),
            ("text", page.plan()),
        ]);
        for name in ["base", "unedited", "nonce"] {
            fields.extend(
                page.after(&format!("name=\"{name}\" value=\""), "\"").map(|it| (name, it)),
            );
        }
        fields.extend(typed.iter().map(|&(name, text)| (name, text.to_owned())));
        let pairs = fields.iter().map(|(name, text)| (name, text.replace('\n', "\r\n")));
        let body =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        let form = self.hosted.form(PATH, &body).header("origin", &self.hosted.server.web);
        self.show(form.header("cookie", &self.cookie).send().unwrap())
    }
}

#[test]
fn a_plan_pushed_meanwhile_is_not_overwritten_and_can_be_restored() {
    let admin = Admin::new();
    let (mine, theirs) = (format!("{PLAN}# mine\n"), format!("{PLAN}# theirs\n"));
    let page = admin.open(PATH);
    admin.push(&theirs);
    let conflict =
        admin.press(&page, "Save plan", &[("text", &mine)]).says(409, "-# theirs\n+# mine");
    assert_eq!((conflict.plan(), &admin.stored()["text"]), (mine.clone(), &json!(theirs)));

    let saved = admin.press(&conflict, "Save plan", &[]).says(200, "The plan is saved.");
    assert_eq!(admin.stored()["text"], mine);
    let saved = saved.says(200, "-# mine\n+# theirs");
    admin.press(&saved, "Restore this plan", &[]).says(200, "The earlier plan is restored.");
    assert_eq!(admin.stored()["text"], theirs);
}

#[test]
fn typed_text_outlasts_other_buttons_a_mistake_and_the_session() {
    let mut admin = Admin::new();
    let typed = format!("{PLAN}# half a thought </b>\n");
    let page =
        admin.press(&admin.open(PATH), "Add member", &[("text", &typed), ("who", "a@example.com")]);
    let page =
        admin.press(&page.says(200, "The member is saved."), "Add member", &[("who", "nobody")]);
    let page = admin.press(&page.says(400, "not saved yet"), "Create token", &[("scope", "read")]);
    assert_eq!(page.plan(), typed);

    admin.cookie = "uptake_session=expired".into();
    let page = admin.press(&page, "Save plan", &[]).says(401, "Sign in again in a new tab");
    admin.cookie = admin.hosted.session(&admin.token);
    admin.press(&page, "Save plan", &[]).says(200, "The plan is saved.");
    assert_eq!(admin.stored()["text"], typed);
}

#[test]
fn a_segment_that_is_commented_out_keeps_its_file() {
    let (admin, csv) = (Admin::new(), "tenant_id,label\nred,gold\n");
    let with_segment = format!("{PLAN}segments.plan.csv = 'plans.csv'\n");
    admin.hosted.folder.write("plans.csv", csv);
    admin.push(&with_segment);
    let page = admin.press(&admin.open(PATH), "Save plan", &[("text", PLAN)]);
    admin.press(&page, "Save plan", &[("text", &with_segment)]).says(200, "The plan is saved.");
    assert_eq!(admin.stored()["files"], json!({"plans.csv": csv}));
}

#[test]
fn a_check_with_invalid_sql_is_refused_wherever_a_plan_is_stored() {
    let admin = Admin::new();
    let plan = |sql: &str| format!("{PLAN}[[checks]]\nid = 'mine'\nlimit = 1\nsql = '{sql}'\n");
    for sql in [
        "SELEC 1",
        "SELECT sum(no_column) FROM calls",
        "SELECT tool FROM calls",
        "SELEC 1 FROM correlation_a",
    ] {
        admin
            .press(&admin.open(PATH), "Save plan", &[("text", &plan(sql))])
            .says(400, "the check `mine`");
        admin.hosted.folder.write("bad.toml", plan(sql));
        for command in ["check", "push"] {
            admin
                .hosted
                .folder
                .run(&["plan", command, "--plan", "bad.toml"])
                .assert_error("the check `mine`");
        }
        let push = admin.hosted.remotely(
            &admin.hosted.folder,
            &admin.token,
            &["plan", "push", "--plan", "bad.toml"],
        );
        push.assert_error("the check `mine`");
    }
    admin.push(&plan("SELECT count(*) FROM calls"));
    admin.push(&plan("SELECT count(*) FROM correlation_later"));
}

#[test]
fn a_double_click_creates_one_token_and_shows_it() {
    let admin = Admin::new();
    let page = admin.open(PATH);
    let click = || {
        let reply = admin.press(&page, "Create token", &[("scope", "read"), ("name", "pipeline")]);
        reply.after("id=\"secret\">", "<").unwrap()
    };
    let (first, second) = std::thread::scope(|scope| {
        let (first, second) = (scope.spawn(click), click());
        (first.join().unwrap(), second)
    });
    assert_eq!(first, second);
    assert_eq!(admin.hosted.get(&second, "/api/v1/projects/red").status(), 200);
    assert_eq!(admin.run(&["token", "list"]).matches("pipeline").count(), 1);
}

#[test]
fn revoking_removing_and_demoting_ask_first() {
    let admin = Admin::new();
    admin.run(&["member", "add", "a@example.com", "--role", "admin"]);
    let members =
        || pick(&admin.run(&["member", "list", "--format", "json"]).parse().unwrap(), &["role"]);
    let asked = admin.press(
        &admin.open(PATH),
        "Add member",
        &[("who", "A@example.com"), ("role", "viewer")],
    );
    let asked = asked.says(200, "the project's last admin");
    assert_eq!(members(), json!([["admin"]]));
    let page = admin.press(&asked, "Yes, make them a viewer", &[]);

    let asked = admin.press(&page, "Remove", &[]);
    let page = admin.press(&asked, "Cancel", &[]);
    assert_eq!(members(), json!([["viewer"]]));
    admin.press(&asked, "Yes, remove them", &[]).says(200, "The member is removed.");
    assert_eq!(members(), json!([]));

    let asked = admin.press(&page, "Revoke", &[]).says(200, "cannot be undone");
    assert!(!admin.run(&["project", "log"]).contains("revoked"));
    admin.press(&asked, "Yes, revoke it", &[]);
    assert!(admin.run(&["project", "log"]).contains("revoked"));
}

#[test]
fn a_site_with_tokens_alone_creates_projects_with_its_admin_token() {
    let folder = Folder::new();
    let serve = |secret: &str| {
        folder.write("uptake.toml", "server.admin_token.file = 'secret.txt'");
        folder.write("secret.txt", secret);
        folder.start(&["serve", "--require-auth", "--config", "uptake.toml"])
    };
    let hosted = Hosted { server: serve("the-first-admin-token"), folder: Folder::new() };
    let cookie = hosted.session("the-first-admin-token");
    let form = hosted.form("/projects", "name=green").header("origin", &hosted.server.web);
    assert_eq!(
        form.header("cookie", &cookie).send().unwrap().headers()["location"],
        "/projects/green/settings"
    );
    let member = crate::hosted::token(&folder, "green", "admin");
    assert!(
        hosted
            .get(&member, "/projects")
            .text()
            .unwrap()
            .contains("sign in with the site's admin token")
    );

    let hosted = Hosted { server: serve("the-second-admin-token"), ..hosted };
    assert_eq!(
        hosted.request("GET", "/projects").header("cookie", &cookie).send().unwrap().status(),
        401
    );
}

#[test]
fn links_go_to_the_address_that_the_server_knows() {
    for (config, public) in [
        ("", None),
        (
            "server.public_url = 'https://tools.example/uptake/'",
            Some("https://tools.example/uptake"),
        ),
    ] {
        let folder = Folder::with([call("put")]);
        folder.plan("tools.put.tier = 'minimal'");
        folder.write("uptake.toml", config);
        let server = folder.start(&["serve", "--config", "uptake.toml", "--allow-anonymous"]);
        let link = format!("{}/projects/default/traces/", public.unwrap_or(&server.web));
        for question in ["gates?", "report?format=md&"] {
            let text = server.page(&format!("/api/v1/projects/default/{question}as_of=2026-03-03"));
            assert!(text.contains(&link) && !text.contains(":8080/"), "{text}");
            folder.write("report.md", text);
        }
        folder.succeed(&["report", "verify", "report.md"]);
    }
}

#[test]
fn a_browser_never_gets_an_error_as_json() {
    let admin = Admin::new();
    let hosted = &admin.hosted;
    let signed_in = |method, path| hosted.request(method, path).header("cookie", &admin.cookie);
    for (request, status) in [
        (signed_in("GET", "/api/v1/projects/red/report?as_of=never"), 400),
        (signed_in("GET", "/api/v1/projects/blue/report"), 403),
        (signed_in("GET", "/api/v2"), 404),
        (signed_in("GET", "/sign-out"), 405),
        (signed_in("GET", "/").header("host", "other.example"), 403),
        (hosted.request("GET", "/api/v1/projects/red/report"), 401),
        (hosted.server.client.get(&hosted.server.http), 404),
    ] {
        let response = request.header("accept", BROWSER).send().unwrap();
        let kind = response.headers()["content-type"].to_str().unwrap();
        assert!(response.status() == status && kind.starts_with("text/"), "{response:?}");
    }
    let program =
        hosted.request("GET", "/api/v2").bearer_auth(&admin.token).header("accept", BROWSER);
    assert_eq!(json_of(program.send().unwrap())["error"]["code"], "not_found");
}
