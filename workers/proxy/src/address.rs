//! Which addresses lie out on the internet, as opposed to this machine or the networks around it.

use std::net::{IpAddr, Ipv4Addr};

pub fn is_public(ip: IpAddr) -> bool {
    let within = |high: u16, low: u16| is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into());
    match ip.to_canonical() {
        IpAddr::V4(ip) => !matches!(
            ip.octets(),
            // This host, loopback, and link-local, where clouds keep a machine's credentials.
            [0 | 127, ..] | [169, 254, ..]
            // Private networks, and those of carriers and VPNs.
            | [10, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..]
            // Protocol assignments, benchmarks, multicast and the reserved rest.
            | [192, 0, 0, _] | [198, 18..=19, ..] | [224..=255, ..]
            // Azure's host agent, which has a public number.
            | [168, 63, 129, 16]
        ),
        IpAddr::V6(ip) => match ip.segments() {
            // NAT64 and 6to4 stand for an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => within(high, low),
            // Teredo, and other protocol assignments.
            [0x2001, ..0x200, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_internet_is_public() {
        let near =
            "0.0.0.0 0.1.2.3 127.0.0.1 127.255.0.1 10.0.0.1 172.16.0.0 172.31.255.255 192.168.1.1 169.254.169.254
            100.64.0.0 100.100.100.200 100.127.255.255 192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 168.63.129.16
            :: ::1 ::7f00:1 ::ffff:127.0.0.1 ::ffff:169.254.169.254 fe80::1 fec0::1 fc00::1 fd00:ec2::254 ff02::1
            64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2002:c0a8:101::1 2001::1";
        let far =
            "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 192.0.2.1 223.255.255.255
            ::ffff:192.0.2.1 2001:db8::1 64:ff9b::c000:201 2002:c000:201::1";
        for (addresses, public) in [(near, false), (far, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), public, "{address}");
            }
        }
    }
}
