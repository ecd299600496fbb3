//! Picks the proxy for a request to a registry or to its token endpoint.

use hyper_util::client::proxy::matcher::Matcher;
use ureq::Proxy;
use ureq::http::Uri;

/// There is none for `http://`, whose login the proxy could read, nor for a loopback address, which there would mean the proxy's
/// own machine. `variable` reads the environment, in curl's order. `ureq` by itself would take any scheme's proxy for any other.
pub(crate) fn for_url(url: &str, variable: impl Fn(&str) -> Option<String>) -> Option<Proxy> {
    let first = |names: &[&str]| names.iter().find_map(|name| variable(name).filter(|it| !it.is_empty()));
    let url = url.parse::<Uri>().ok().filter(|url| url.scheme_str() == Some("https"))?;
    let exempt =
        format!("localhost,127.0.0.0/8,::1,{}", first(&["no_proxy", "NO_PROXY"]).unwrap_or_default());
    // The matcher is asked only whether the host is exempt, so any proxy will do for it.
    Matcher::builder().all("proxy.invalid").no(exempt).build_lossy().intercept(&url)?;
    Proxy::new(&first(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"])?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(url: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        for_url(url, variable).map(|proxy| proxy.host().to_owned())
    }

    #[test]
    fn only_https_has_a_proxy_and_not_for_a_host_that_is_exempt() {
        let exempt = ("NO_PROXY", "Corp.test, 10.0.0.0/8,fd00::/8");
        let all = [
            ("http_proxy", "a:1"),
            ("ALL_PROXY", "b:1"),
            ("HTTPS_PROXY", "c:1"),
            ("https_proxy", "d:1"),
            exempt,
        ];
        assert_eq!(proxy("http://h", &all), None);
        assert_eq!(proxy("https://h", &all[..1]), None);
        assert_eq!(proxy("https://h", &[all[3], ("no_proxy", "*")]), None);
        for host in ["corp.test", "a.corp.test", "10.1.2.3", "[fd00::1]", "localhost", "127.0.0.2", "[::1]"] {
            assert_eq!(proxy(&format!("https://{host}:8081"), &all), None, "{host}");
        }
        for host in ["notcorp.test", "11.0.0.1", "[fe00::1]"] {
            assert_eq!(proxy(&format!("https://{host}"), &all).as_deref(), Some("d"), "{host}");
        }
    }
}
