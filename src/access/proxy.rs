//! The proxy that the environment names, chosen as `oc` chooses it.

use std::net::IpAddr;

use anyhow::{Context, Result};
use http::Uri;
use ipnet::IpNet;

use super::http::destination;

/// The proxy for `url`, if there is one.
pub fn ambient_proxy(url: &str) -> Result<Option<Uri>> {
    let variable = |name: &str| {
        let spellings = [name.to_owned(), name.to_lowercase()];
        spellings.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    };
    url.parse().map_or(Ok(None), |url| choose(&url, variable))
}

/// The same, as an HTTP agent takes it.
pub fn agent_proxy(url: &str) -> Result<Option<ureq::Proxy>> {
    Ok(ambient_proxy(url)?.map(|proxy| ureq::Proxy::new(&proxy.to_string())).transpose()?)
}

fn choose(url: &Uri, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Uri>> {
    let (host, port) = destination(url);
    let host = host.to_lowercase();
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let exceptions = variable("NO_PROXY").unwrap_or_default().to_lowercase();
    let is_excepted = exceptions.split(',').any(|entry| covers(entry.trim(), &host, port));
    let name = if url.scheme_str() == Some("http") { "HTTP_PROXY" } else { "HTTPS_PROXY" };
    let Some(proxy) = variable(name).filter(|_| !is_loopback && !is_excepted) else { return Ok(None) };
    crate::redact::learn_from_url(&proxy);
    let proxy = if proxy.contains("://") { proxy } else { format!("http://{proxy}") };
    proxy.parse().map(Some).with_context(|| format!("{name} is not a URL"))
}

/// Whether an entry of `NO_PROXY` covers a destination.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let is_bare_address = entry.parse::<IpAddr>().is_ok();
    let with_port = entry.rsplit_once(':').filter(|_| !is_bare_address && !entry.ends_with(']'));
    let (name, only_port) = with_port.map_or((entry, None), |(name, port)| (name, Some(port)));
    let name = name.trim_matches(['[', ']']);
    let fits = match (name.parse::<IpAddr>(), name.trim_start_matches('*').strip_prefix('.')) {
        (Ok(listed), _) => address == Some(listed),
        (_, Some(domain)) => host.ends_with(&format!(".{domain}")),
        _ => name == "*" || name == host || (!name.is_empty() && host.ends_with(&format!(".{name}"))),
    };
    fits && only_port.is_none_or(|only| only == port.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rstest::rstest]
    #[case("lab.example", "api.lab.example", true)]
    #[case("lab.example", "lab.example", true)]
    #[case("lab.example", "otherlab.example", false)]
    #[case("x, .LAB.example", "api.lab.example", true)]
    #[case(".lab.example", "lab.example", false)]
    #[case("*.lab.example", "api.lab.example", true)]
    #[case("lab.example:6443", "lab.example", true)]
    #[case("lab.example:443", "lab.example", false)]
    #[case("192.0.2.0/24", "192.0.2.5", true)]
    #[case("192.0.2.0/24", "198.51.100.5", false)]
    #[case("fd00::/8", "[fd00::5]", true)]
    #[case("fd00::5", "[fd00::5]", true)]
    #[case("*", "anything", true)]
    #[case("", "127.0.0.1", true)]
    #[case("", "anything.", false)]
    fn no_proxy(#[case] list: &str, #[case] host: &str, #[case] is_direct: bool) {
        let variable = |name: &str| Some(if name == "NO_PROXY" { list } else { "proxy:3128" }.to_owned());
        let proxy = choose(&format!("https://{host}:6443").parse().unwrap(), variable).unwrap();
        assert_eq!(proxy, (!is_direct).then(|| Uri::from_static("http://proxy:3128")));
    }

    #[test]
    fn the_proxy_for_http_is_not_used_for_https() {
        let variable = |name: &str| (name == "HTTP_PROXY").then(|| "http://proxy".to_owned());
        let proxies = ["https://lab", "http://lab"].map(|url| choose(&Uri::from_static(url), variable).unwrap());
        assert_eq!(proxies.map(|proxy| proxy.is_some()), [false, true]);
    }
}
