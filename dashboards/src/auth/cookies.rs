//! The cookies. No script can read them, and no other site's form sends them.

use std::borrow::Cow;

use axum::http::HeaderMap;
use axum_extra::extract::cookie::{self, CookieJar, SameSite};

use crate::AppState;

pub(crate) struct Cookie(Cow<'static, str>);

pub(crate) const SESSION: Cookie = Cookie(Cow::Borrowed("uptake_session"));

/// A sign-in that is under way. Each has its own cookie, so that several tabs can sign in at once.
pub(crate) fn of_attempt(state: &str) -> Cookie {
    Cookie(format!("uptake_sign_in_{}", &blake3::hash(state.as_bytes()).to_hex()[..12]).into())
}

impl Cookie {
    pub fn read(&self, headers: &HeaderMap) -> Option<String> {
        Some(CookieJar::from_headers(headers).get(&self.0)?.value().to_owned())
    }

    pub fn set(
        &self,
        app: &AppState,
        value: String,
        lasts: std::time::Duration,
    ) -> cookie::Cookie<'static> {
        cookie::Cookie::build((self.0.clone(), value))
            .path(format!("/{}", app.root().trim_start_matches('/')))
            .http_only(true)
            .secure(app.is_https)
            .same_site(SameSite::Lax)
            .max_age(lasts.try_into().unwrap_or_default())
            .build()
    }

    pub fn clear(&self, app: &AppState) -> cookie::Cookie<'static> {
        self.set(app, String::new(), std::time::Duration::ZERO)
    }
}
