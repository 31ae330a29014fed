//! The two cookies. No script can read them, and no other site's form sends them.

use axum::http::HeaderMap;
use axum_extra::extract::cookie::{self, CookieJar, SameSite};

use crate::Site;

pub(crate) struct Cookie(&'static str);

pub(crate) const SESSION: Cookie = Cookie("uptake_session");
/// A sign-in that is under way.
pub(crate) const ATTEMPT: Cookie = Cookie("uptake_sign_in");

impl Cookie {
    pub fn read(&self, headers: &HeaderMap) -> Option<String> {
        Some(CookieJar::from_headers(headers).get(self.0)?.value().to_owned())
    }

    pub fn set(
        &self,
        site: &Site,
        value: String,
        lasts: std::time::Duration,
    ) -> cookie::Cookie<'static> {
        cookie::Cookie::build((self.0, value))
            .path(format!("/{}", site.root().trim_start_matches('/')))
            .http_only(true)
            .secure(site.is_https)
            .same_site(SameSite::Lax)
            .max_age(lasts.try_into().unwrap_or_default())
            .build()
    }

    pub fn clear(&self, site: &Site) -> cookie::Cookie<'static> {
        self.set(site, String::new(), std::time::Duration::ZERO)
    }
}
