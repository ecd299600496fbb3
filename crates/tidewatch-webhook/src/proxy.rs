//! Picks a URL's proxy from the environment, as curl does.

use hyper_util::client::proxy::matcher::Matcher;
use tidewatch::Result;
use ureq::Proxy;
use ureq::http::Uri;

/// The proxy for a URL. `variable` reads the environment. Neither `ureq` nor the matcher reads it as curl does: both
/// let the upper case win, and take `HTTP_PROXY`, which a CGI request can set.
pub(crate) fn for_url(url: &Uri, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Proxy>> {
    let first = |names: &[&'static str]| {
        names.iter().find_map(|&name| Some((name, variable(name).filter(|value| !value.is_empty())?)))
    };
    let named = match url.scheme_str() {
        Some("https") => first(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]),
        _ => first(&["http_proxy", "all_proxy", "ALL_PROXY"]),
    };
    let Some((name, address)) = named else { return Ok(None) };
    // The matcher is asked only whether the host is exempt, so any proxy will do for it.
    let exempt = first(&["no_proxy", "NO_PROXY"]).map(|(_, hosts)| hosts).unwrap_or_default();
    if Matcher::builder().all("proxy.invalid").no(exempt).build_lossy().intercept(url).is_none() {
        return Ok(None);
    }
    // The address isn't shown, since it may hold a password.
    let invalid = |_| format!("{name} is not a proxy's address, such as http://host:3128");
    Ok(Some(Proxy::new(&address).map_err(invalid)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(url: &str, variables: &[(&str, &str)]) -> Result<Option<String>> {
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        Ok(for_url(&url.parse().unwrap(), variable)?.map(|proxy| proxy.host().to_owned()))
    }

    #[test]
    fn each_scheme_has_its_own_variable_and_the_lower_case_wins() {
        let both = |variables| {
            ["http://h", "https://h"].map(|url| proxy(url, variables).unwrap().unwrap_or_default())
        };
        assert_eq!(both(&[("HTTPS_PROXY", "a:1"), ("HTTP_PROXY", "b:1")]), ["", "a"]);
        assert_eq!(both(&[("http_proxy", "a:1")]), ["a", ""]);
        assert_eq!(
            both(&[("ALL_PROXY", "socks5h://a"), ("HTTPS_PROXY", "b:1"), ("https_proxy", "c:1")]),
            ["a", "c"]
        );
        assert_eq!(both(&[("all_proxy", "a:1"), ("https_proxy", "")]), ["a", "a"]);
        let error = proxy("http://h", &[("http_proxy", "ftp://me:hush@h")]).unwrap_err().to_string();
        assert!(error.contains("http_proxy") && !error.contains("hush"), "{error}");
    }

    #[test]
    fn no_proxy_covers_subdomains_and_address_ranges() {
        let is_exempt = |host: &str, list| {
            proxy(&format!("https://{host}:8443/"), &[("https_proxy", "p:1"), ("NO_PROXY", list)])
                .unwrap()
                .is_none()
        };
        let list = "Corp.test, .other.test,10.0.0.0/8,192.0.2.7,fd00::/8";
        for host in [
            "corp.test",
            "hooks.corp.test",
            "other.test",
            "a.b.other.test.",
            "10.1.2.3",
            "192.0.2.7",
            "[fd00::1]",
        ] {
            assert!(is_exempt(host, list) && is_exempt(host, "*"), "{host}");
        }
        for host in ["notcorp.test", "corp.test.example", "11.0.0.1", "192.0.2.8", "[fe00::1]"] {
            assert!(!is_exempt(host, list), "{host}");
        }
    }
}
