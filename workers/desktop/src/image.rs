//! Makes a program's PNG fit for a model. The PNG is not trusted, and is read a row at a time.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use bulkhead_protocol::limits::{IMAGE_BYTES, IMAGE_SIDE};
use bulkhead_protocol::{Block, Code, Failure};
use png::{BitDepth, ColorType, Compression, Decoder, Encoder, Reader, Transformations};

const MOST_PIXELS: u64 = 1 << 28;

pub struct Fitted {
    pub block: Block,
    /// Width and height as it came, and as it is now.
    pub was: (u32, u32),
    pub is: (u32, u32),
}

pub fn is_png(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x89PNG\r\n\x1a\n")
}

pub fn dimensions(png: &[u8]) -> Option<(u32, u32)> {
    reader(png).ok().map(|reader| reader.info().size())
}

pub fn fit(png: &[u8]) -> Result<Fitted, Failure> {
    let broken =
        |error: anyhow::Error| Code::IoError.because(format!("the image cannot be read: {error}; tell the user"));
    let was = reader(png).map_err(broken)?.info().size();
    if u64::from(was.0) * u64::from(was.1) > MOST_PIXELS || was.0.max(was.1) > 1 << 16 {
        return Err(Code::TooLarge.because(format!("the image has {}x{} pixels; ask for a region", was.0, was.1)));
    }
    let (long, mut is, mut smaller) = (was.0.max(was.1), was, None::<Vec<u8>>);
    let mut side = long.min(IMAGE_SIDE);
    // A photograph can be too heavy even at the full side.
    while is.0.max(is.1) > IMAGE_SIDE || smaller.as_deref().unwrap_or(png).len() > IMAGE_BYTES {
        let scaled = |length: u32| ((length * side + long / 2) / long).max(1);
        is = (scaled(was.0), scaled(was.1));
        smaller = Some(shrink(png, is).map_err(broken)?);
        side = side * 3 / 4;
    }
    let base64 = BASE64_STANDARD.encode(smaller.as_deref().unwrap_or(png));
    Ok(Fitted { block: Block::Image { mime: "image/png".into(), base64 }, was, is })
}

fn reader(png: &[u8]) -> anyhow::Result<Reader<Cursor<&[u8]>>> {
    let mut decoder = Decoder::new(Cursor::new(png));
    decoder.set_transformations(Transformations::normalize_to_color8());
    Ok(decoder.read_info()?)
}

/// Each new pixel is the mean of the old ones that fall into it, so that thin lines stay visible.
fn shrink(png: &[u8], (width, height): (u32, u32)) -> anyhow::Result<Vec<u8>> {
    let mut reader = reader(png)?;
    anyhow::ensure!(!reader.info().interlaced, "it is large and interlaced");
    let ((old_width, old_height), colour): (_, ColorType) = (reader.info().size(), reader.output_color_type().0);
    let channels = colour.samples();
    let columns: Vec<_> = (0..old_width).map(|x| (x * width / old_width) as usize).collect();
    let mut widths = vec![0; width as usize];
    columns.iter().for_each(|column| widths[*column] += 1);
    let (mut sums, mut rows, mut pixels) = (vec![0u32; width as usize * channels], 0, Vec::new());
    for y in 0..old_height {
        let row = reader.next_row()?.ok_or_else(|| anyhow::anyhow!("it is cut short"))?;
        for (pixel, column) in row.data().chunks_exact(channels).zip(&columns) {
            sums[column * channels..].iter_mut().zip(pixel).for_each(|(sum, sample)| *sum += u32::from(*sample));
        }
        rows += 1;
        if (y + 1) * height / old_height > y * height / old_height {
            for (sums, width) in sums.chunks_exact(channels).zip(&widths) {
                pixels.extend(sums.iter().map(|sum| (sum / (width * rows)) as u8));
            }
            sums.fill(0);
            rows = 0;
        }
    }
    let mut smaller = Vec::new();
    let mut encoder = Encoder::new(&mut smaller, width, height);
    encoder.set_color(colour);
    encoder.set_depth(BitDepth::Eight);
    encoder.set_compression(Compression::Fast);
    encoder.write_header()?.write_image_data(&pixels)?;
    Ok(smaller)
}
