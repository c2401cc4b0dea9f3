//! The Control Center's view of the link, in a real browser.

use crate::harness::Center;
use crate::site::Site;

#[test]
fn the_control_center_shows_the_link_and_the_zone_and_reveals_and_rotates() {
    let mut site = Site::new(&[]);
    let machine = site.machine("laptop");
    site.zone("lab", &[&machine]);
    Center::play("relay", &machine.world, |what, _| {
        assert_eq!(what, "end relay");
        site.relay = None;
        String::new()
    });
}
