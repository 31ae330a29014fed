//! OpenID Connect's code flow, with PKCE.

use std::time::Duration;

use axum::http::{self, StatusCode};
use itertools::Itertools;
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm, CoreProviderMetadata,
};
use openidconnect::{
    AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IdToken, IssuerUrl, Nonce,
    OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RequestTokenError,
    Scope, TokenResponse, UserInfoClaims,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use uptake_schemas::Principal;
use uptake_store::Identity;
use url::Url;

use crate::problem::Problem;

const PATIENCE: Duration = Duration::from_secs(15);

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;
type Token = IdToken<
    OtherClaims,
    CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm,
    CoreJwsSigningAlgorithm,
>;

pub struct Provider {
    /// The issuer's URL, exactly as the provider writes it.
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub redirect: Url,
    /// The scopes to request, beside `openid`.
    pub scopes: Vec<String>,
    pub groups_claim: String,
    pub trust_unverified_email: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Secrets {
    pub state: String,
    nonce: Nonce,
    verifier: PkceCodeVerifier,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct OtherClaims {
    #[serde(flatten)]
    claims: Map<String, Value>,
}

impl openidconnect::AdditionalClaims for OtherClaims {}

/// Sends a request to the provider. It follows no redirect, so the client secret goes only where
/// the provider's metadata says.
async fn send(request: HttpRequest) -> Result<HttpResponse, reqwest::Error> {
    let client =
        reqwest::Client::builder().timeout(PATIENCE).redirect(reqwest::redirect::Policy::none());
    let is_https = request.uri().scheme_str() == Some("https");
    let client = if is_https { client } else { client.tls_certs_only([]) }.build()?;
    let response = client.execute(request.try_into()?).await?;
    let mut answer = http::Response::new(Vec::new());
    (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
    *answer.body_mut() = response.bytes().await?.into();
    Ok(answer)
}

fn with_causes(error: impl std::error::Error) -> String {
    std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source()).join(": ")
}

impl Provider {
    /// Discovers the provider's endpoints and keys. This runs for each sign-in, so that new keys
    /// need no restart.
    async fn client(&self) -> Result<Client, Problem> {
        let issuer = IssuerUrl::new(self.issuer.clone()).map_err(Problem::internal)?;
        let metadata =
            CoreProviderMetadata::discover_async(issuer, &send).await.map_err(|error| {
                let reason = format!("the sign-in provider cannot be used: {}", with_causes(error));
                Problem::new(StatusCode::BAD_GATEWAY, reason)
            })?;
        let methods = metadata.token_endpoint_auth_methods_supported();
        let style =
            match methods.is_none_or(|it| it.contains(&CoreClientAuthMethod::ClientSecretBasic)) {
                true => AuthType::BasicAuth,
                false => AuthType::RequestBody,
            };
        let secret = self.client_secret.clone().map(ClientSecret::new);
        let client = CoreClient::from_provider_metadata(
            metadata,
            ClientId::new(self.client_id.clone()),
            secret,
        );
        Ok(client
            .set_auth_type(style)
            .set_redirect_uri(RedirectUrl::from_url(self.redirect.clone())))
    }

    /// Where to send the browser.
    pub(super) async fn start(&self) -> Result<(Url, Secrets), Problem> {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state, nonce) = (self.client().await?)
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                CsrfToken::new_random,
                Nonce::new_random,
            )
            .add_scopes(self.scopes.iter().filter(|it| *it != "openid").cloned().map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        Ok((url, Secrets { state: state.into_secret(), nonce, verifier }))
    }

    /// Exchanges the code for the person's identity. The inner error says why the person is
    /// refused, and holds no token.
    pub(super) async fn finish(
        &self,
        code: String,
        secrets: Secrets,
    ) -> Result<Result<Identity, String>, Problem> {
        let client = self.client().await?;
        Ok(self.claims(&client, code, secrets).await.map(|sources| self.identity(&sources)))
    }

    /// The claims of the ID token, and then those of the user-info endpoint if the token lacks any.
    async fn claims(
        &self,
        client: &Client,
        code: String,
        secrets: Secrets,
    ) -> Result<Vec<Value>, String> {
        let exchange = client.exchange_code(AuthorizationCode::new(code)).map_err(with_causes)?;
        let answer = exchange.set_pkce_verifier(secrets.verifier).request_async(&send).await;
        let answer = answer.map_err(|error| match error {
            RequestTokenError::ServerResponse(it) => {
                format!("the provider answered `{}`", it.error())
            }
            RequestTokenError::Request(it) => with_causes(it),
            _ => "the provider's answer cannot be read".into(),
        })?;
        let token = answer.id_token().ok_or("the provider sent no ID token")?.to_string();
        let token: Token = token.parse().map_err(with_causes)?;
        // Zitadel also addresses a token to its project. The authorized party then says whose it is.
        let verifier = client.id_token_verifier().set_other_audience_verifier_fn(|_| true);
        let verified = (token.claims(&verifier, &secrets.nonce))
            .map_err(|error| format!("the ID token is not valid ({error})"))?;
        let is_ours = match verified.authorized_party() {
            Some(party) => **party == self.client_id,
            None => verified.audiences().len() == 1,
        };
        if !is_ours {
            return Err("the ID token was issued to another application".into());
        }
        let mut sources = vec![serde_json::to_value(verified).map_err(with_causes)?];

        // Okta says only in the user info that an address is verified.
        let is_whole =
            self.email(&sources[0]).is_some() && !sources[0][&self.groups_claim].is_null();
        let request =
            client.user_info(answer.access_token().clone(), Some(verified.subject().clone()));
        if let Some(request) = request.ok().filter(|_| !is_whole) {
            let more: Result<UserInfoClaims<OtherClaims, CoreGenderClaim>, _> =
                request.request_async(&send).await;
            match more {
                Ok(more) => sources.push(serde_json::to_value(more).map_err(with_causes)?),
                // Fewer claims can only give less access.
                Err(error) => tracing::warn!(%error, "the provider's user info cannot be read"),
            }
        }
        Ok(sources)
    }

    /// The address in one source of claims, if that source also vouches for it.
    fn email(&self, claims: &Value) -> Option<Principal> {
        // Entra ID says that the owner of the address's domain is verified, in any of these spellings.
        let is_of_verified_domain =
            [json!(true), json!(1), json!("true"), json!("1")].contains(&claims["xms_edov"]);
        let is_trusted = self.trust_unverified_email
            || claims["email_verified"] == true
            || is_of_verified_domain;
        Principal::email(claims["email"].as_str().filter(|_| is_trusted)?)
    }

    fn identity(&self, sources: &[Value]) -> Identity {
        let email = sources.iter().find_map(|claims| self.email(claims));
        let name = email.as_ref().map_or_else(
            || {
                format!(
                    "account {} (no verified e-mail)",
                    sources[0]["sub"].as_str().unwrap_or_default()
                )
            },
            Principal::to_string,
        );
        let groups = sources.iter().map(|it| &it[&self.groups_claim]);
        let groups =
            groups.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
        let groups = groups.filter_map(Value::as_str).map(Principal::group);
        // Past 200 groups, Entra ID sends only where they could be fetched.
        let lacks_groups = sources.iter().all(|it| it[&self.groups_claim].is_null())
            && (!sources[0]["_claim_names"][&self.groups_claim].is_null()
                || sources[0]["hasgroups"] == true);
        if lacks_groups {
            tracing::warn!(
                name,
                "the provider left out this person's groups, since there are too many"
            );
        }
        Identity::Person {
            name,
            principals: email.into_iter().chain(groups).collect(),
            lacks_groups,
        }
    }
}
