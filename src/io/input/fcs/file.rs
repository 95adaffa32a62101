//! An FCS file: keywords, and then a record for each event.

use super::signal::{Amplifier, Signals, Spillover};
use crate::error::{Context, Result, refuse};
use crate::io::counted;
use crate::io::input::binary::{
    Class, Field, Geometry, Kind, Number, RawFile, Storage, Stream, Table, Target,
};
use crate::io::input::columns::{check_width, listed};
use crate::io::input::part::{Channel, Origin, Part};
use crate::io::input::pool::Bytes;
use crate::io::input::settings::{InputSettings, Pick};
use rustc_hash::FxHashMap;
use std::path::Path;

/// The cofactors that are customary for fluorescence, and for ion counts.
const FLOW_COFACTOR: f64 = 150.0;
const MASS_COFACTOR: f64 = 5.0;

/// Channels that say when or how an event was recorded, without their spaces and marks. CS is
/// the standard's name for the number of a cell's subset.
const BOOKKEEPING: &str = "time hdrt tlsw tmsw event events eventcount eventnumber eventnum eventid \
    eventindex index cellindex filenumber filenum sampleid eventlength celllength cs";
/// The same, in mass cytometers alone.
const PULSE_SHAPE: &str = "center offset width residual";

struct Keywords<'a> {
    path: &'a Path,
    values: FxHashMap<String, String>,
}

impl<'a> Keywords<'a> {
    /// The first byte is the delimiter, which stands for itself where it is doubled.
    fn parse(path: &'a Path, text: &[u8], has_escapes: bool) -> Self {
        let (mut words, mut bytes) = (vec![Vec::new()], text.iter().skip(1).peekable());
        while let Some(&byte) = bytes.next() {
            match byte == text[0] && !(has_escapes && bytes.next_if_eq(&&byte).is_some()) {
                true => words.push(Vec::new()),
                false => words.last_mut().expect("never empty").push(byte),
            }
        }
        let word = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        let pairs =
            words.chunks_exact(2).map(|pair| (word(&pair[0]).to_uppercase(), word(&pair[1])));
        Self { path, values: pairs.collect() }
    }

    /// Empty if there is no such keyword.
    fn text(&self, key: &str) -> &str {
        self.values.get(key).map_or("", String::as_str)
    }

    fn count(&self, key: &str) -> Result<usize> {
        let damaged = || {
            format!("{} is damaged: its keyword {key} is {:?}", self.path.display(), self.text(key))
        };
        self.text(key).parse().or_input(damaged)
    }

    /// Whether every channel has the keywords that it must have.
    fn is_whole(&self) -> bool {
        let has_channel = |at| {
            self.count(&format!("$P{at}B")).is_ok() && !self.text(&format!("$P{at}R")).is_empty()
        };
        self.count("$PAR").is_ok_and(|count| (1..=count).all(has_channel))
    }
}

struct Parameter {
    name: String,
    /// The marker that it measures.
    label: String,
    number: Number,
    /// The bits of an integer that belong to its value.
    mask: u64,
    amplifier: Amplifier,
    is_bookkeeping: bool,
    counts_ions: bool,
}

impl Parameter {
    fn read(keywords: &Keywords, at: usize, big_endian: bool) -> Result<Self> {
        let text = |key: &str| keywords.text(&format!("$P{at}{key}"));
        let kind = Some(text("DATATYPE"))
            .filter(|own| !own.is_empty())
            .unwrap_or(keywords.text("$DATATYPE"));
        let (class, size) = match (&*kind.to_uppercase(), text("B").parse::<usize>()) {
            ("I", Ok(bits @ (8 | 16 | 32 | 64))) => (Class::Unsigned, bits / 8),
            ("F", Ok(32)) => (Class::Float, 4),
            ("D", Ok(64)) => (Class::Float, 8),
            _ => refuse!(
                "{} stores channel {at} as type {kind:?} of {:?} bits, which is not supported; \
                 export it with floats",
                keywords.path.display(),
                text("B")
            ),
        };
        let number = |text: &str| text.trim().parse::<f64>().unwrap_or(0.0);
        let (decades, start) = text("E").split_once(',').unwrap_or((text("E"), ""));
        let (range, decades) = (number(text("R")), number(decades));
        let or_one = |text| {
            Some(number(text)).filter(|value| value.is_normal() && *value > 0.0).unwrap_or(1.0)
        };
        let is_ranged = class != Class::Float && range > 1.0;
        let name = if text("N").is_empty() { format!("P{at}") } else { text("N").into() };
        let is_bookkeeping =
            is_among(&name, BOOKKEEPING) || is_among(text("TYPE"), "time index classification");
        let step = decades * std::f64::consts::LN_10 / range;
        Ok(Self {
            is_bookkeeping,
            counts_ions: is_among(text("TYPE"), "mass")
                || name.ends_with("Di")
                || name.ends_with("Dd"),
            name,
            label: text("S").into(),
            number: Number::new(class, size, big_endian),
            mask: (range as u64)
                .checked_next_power_of_two()
                .filter(|_| is_ranged)
                .map_or(u64::MAX, |end| end - 1),
            amplifier: if is_ranged && step > 0.0 {
                Amplifier::Logarithmic { start: or_one(start), step }
            } else if is_bookkeeping || decades != 0.0 {
                Amplifier::NONE
            } else {
                Amplifier::Linear(or_one(text("G")))
            },
        })
    }
}

fn is_among(name: &str, words: &str) -> bool {
    let bare = name.replace(|letter: char| !letter.is_alphanumeric(), "").to_lowercase();
    words.split(' ').any(|word| word == bare)
}

/// Records, without the bits that lie above each integer's range.
struct Events {
    name: String,
    raw: RawFile,
    mask: Vec<u8>,
}

impl Stream for Events {
    fn read(&self, first: usize, out: &mut [u8]) -> Result<()> {
        self.raw
            .read_at(out, first * self.mask.len())
            .or_input(|| format!("cannot read {}", self.name))?;
        for record in out.chunks_exact_mut(self.mask.len()) {
            record.iter_mut().zip(&self.mask).for_each(|(byte, mask)| *byte &= mask);
        }
        Ok(())
    }
}

/// The `events` in `stream`, whose records hold these names and numbers.
fn records<'a>(
    path: &Path,
    events: usize,
    stream: impl Stream + 'static,
    channels: impl Iterator<Item = (&'a str, Number)> + Clone,
) -> Result<Table> {
    let geometry = Geometry::new(vec![events], false, channels.clone().map(|own| own.1.size).sum());
    let (name, stream) = (path.display().to_string(), Storage::Stream(Box::new(stream)));
    let mut field = Field::of(name, geometry, stream, Kind::Utf8(1));
    let mut table = Table { mixed: false, ..Table::of_records(vec![events]) };
    for (name, number) in channels {
        field.kind = Kind::Number(number);
        table.push_field(path, name, field.clone(), 1)?;
        field.offset += number.size;
    }
    Ok(table)
}

pub struct File {
    pub table: Table,
    parameters: Vec<Parameter>,
    is_mass: bool,
    /// The keyword's text.
    spillover: Option<String>,
    notes: Vec<String>,
}

impl File {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let damaged = || format!("{name} is truncated or damaged FCS");
        let bytes = Bytes::open(path).or_input(damaged)?;
        let header = bytes.to_vec(10, 32).or_input(damaged)?;
        let offset =
            |at: usize| String::from_utf8_lossy(&header[8 * at..][..8]).trim().parse::<u64>();
        let (start, end) = (offset(0).or_input(damaged)?, offset(1).or_input(damaged)?);
        let text = bytes.to_vec(start, (end + 1).saturating_sub(start)).or_input(damaged)?;
        // Some instruments write empty values, against the standard, which look like escapes.
        let is_whole = |has_escapes| Keywords::parse(path, &text, has_escapes).is_whole();
        let has_escapes = is_whole(true) || !is_whole(false);
        let keywords = &mut Keywords::parse(path, &text, has_escapes);
        // Optional keywords may stand in a second segment, which opens with the same delimiter.
        if let (Ok(start @ 1..), Ok(end)) =
            (keywords.count("$BEGINSTEXT"), keywords.count("$ENDSTEXT"))
            && let Ok(more) =
                bytes.to_vec(start as u64, end.saturating_add(1).saturating_sub(start) as u64)
            && more.first() == text.first()
        {
            for (key, value) in Keywords::parse(path, &more, has_escapes).values {
                keywords.values.entry(key).or_insert(value);
            }
        }

        let count = keywords.count("$PAR")?;
        check_width(path, count)?;
        let order = keywords.text("$BYTEORD").replace([',', ' '], "");
        let big_endian = order.len() > 1 && "87654321".ends_with(&order);
        if order.is_empty() {
            refuse!("{}: it does not state its byte order", damaged());
        }
        if !big_endian && !"12345678".starts_with(&order)
            || !["L", ""].contains(&keywords.text("$MODE"))
        {
            refuse!(
                "{name} holds histograms, or has a mixed byte order; export it as a list of events in FCS 3"
            );
        }
        let parameters = (1..=count).map(|at| Parameter::read(keywords, at, big_endian));
        let parameters = parameters.collect::<Result<Vec<_>>>()?;
        let mask = parameters.iter().flat_map(|Parameter { mask, number, .. }| match big_endian {
            true => mask.to_be_bytes()[8 - number.size..].to_vec(),
            false => mask.to_le_bytes()[..number.size].to_vec(),
        });
        let mask: Vec<u8> = mask.collect();
        // The header has room for offsets below 100 MB only. Past that, it should hold zeros.
        let in_text = |key| keywords.count(key).map_or(0, |at| at as u64);
        let (data, last) = match (offset(2), offset(3)) {
            (Ok(data @ 1..), Ok(last @ 1..)) if in_text("$ENDDATA") < 100_000_000 => (data, last),
            _ => (keywords.count("$BEGINDATA")? as u64, keywords.count("$ENDDATA")? as u64),
        };
        let stated = last as f64 + 1.0 - data as f64;
        // FCS 2.0 need not count its events.
        let events = match keywords.text("$TOT") {
            "" => (stated / mask.len() as f64).round() as usize,
            _ => keywords.count("$TOT")?,
        };
        let geometry = Geometry::new(vec![events], false, mask.len());
        geometry.check(&name)?;
        // Many writers put the end one byte off.
        if events > 0 && (stated - geometry.bytes()).abs() >= mask.len().max(2) as f64 {
            refuse!(
                "{}: its data do not fit its {}",
                damaged(),
                counted(events, "event", "events")
            );
        }
        let raw = RawFile::within(&name, &bytes, data, &geometry, None)?;
        let channels = parameters.iter().map(|own| (&*own.name, own.number));
        let table = records(path, events, Events { name: name.clone(), raw, mask }, channels)?;

        let instrument = keywords.text("$CYT").to_lowercase();
        let is_mass =
            ["cytof", "dvssciences", "helios"].iter().any(|mark| instrument.contains(mark))
                || 2 * parameters.iter().filter(|own| own.counts_ions).count() > count;
        let mut notes = Vec::new();
        if keywords.count("$NEXTDATA").is_ok_and(|next| next > 0) {
            notes.push(format!("{name} holds several data sets, and only the first was read"));
        }
        let spillover =
            ["$SPILLOVER", "SPILL", "$SPILL", "SPILLOVER"].map(|key| keywords.text(key));
        let spillover = spillover.into_iter().find(|text| !text.is_empty()).map(String::from);
        Ok(Self { table, parameters, is_mass, spillover, notes })
    }

    /// Puts the dyes' own signals in the table. A logarithmic channel that takes no part in the
    /// spillover stays as it is stored.
    fn calibrate(&mut self, path: &Path, compensate: Option<bool>) -> Result<()> {
        let (name, events) = (path.display(), self.table.rows());
        let names = Vec::from_iter(self.parameters.iter().map(|own| &*own.name));
        let text = self.spillover.as_ref().filter(|_| compensate != Some(false));
        let spillover = match text.map_or(Ok(None), |text| Spillover::parse(text, &names)) {
            Ok(spillover) => spillover,
            Err(fault) => refuse!(
                "the spillover matrix of {name} {fault}; input.compensate = false reads the values without it"
            ),
        };
        let all = Table {
            names: None,
            entries: self.table.entries.clone(),
            shape: vec![events],
            mixed: false,
        };
        let stored =
            all.into_part(path, &InputSettings::default(), |_| unreachable!("no sides"))?;
        let amplifiers = self.parameters.iter().map(|own| own.amplifier).collect();
        let mut signals = Signals { stored: stored.matrix, amplifiers, spillover };
        if signals.spillover.is_some() && events > 0 {
            self.notes.push(if compensate == Some(true) || signals.hold_spillover(events)? {
                "the channels were compensated with the file's spillover matrix".into()
            } else {
                signals.spillover = None;
                format!(
                    "{name} seems to be compensated already; input.compensate = true applies its \
                     spillover matrix all the same"
                )
            });
        }
        for (at, own) in self.parameters.iter_mut().enumerate() {
            if signals.spillover.iter().any(|spillover| spillover.channels.contains(&at)) {
                own.amplifier = Amplifier::NONE;
            } else if matches!(own.amplifier, Amplifier::Logarithmic { .. }) {
                signals.amplifiers[at] = Amplifier::NONE;
            }
        }
        if signals.spillover.is_some()
            || signals.amplifiers.iter().any(|&own| own != Amplifier::NONE)
        {
            let channels = self.parameters.iter().map(|own| (&*own.name, f64::NATIVE));
            self.table = records(path, events, signals, channels)?;
        }
        Ok(())
    }

    pub fn into_part(mut self, path: &Path, settings: &InputSettings) -> Result<Part> {
        self.calibrate(path, settings.compensate)?;
        let Self { table, parameters, is_mass, mut notes, .. } = self;
        let (mut settings, by_name) =
            (settings.clone(), |name: &str| parameters.iter().find(|own| own.name == name));
        for pick in &mut settings.columns {
            // A channel also goes by its marker.
            if let Pick::Name(name) = pick
                && by_name(name).is_none()
                && let Some(at) = parameters.iter().position(|own| own.label == *name)
            {
                *pick = Pick::Index(at);
            }
        }
        if settings.columns.is_empty() && settings.fitted_columns.is_none() {
            let is_left = |own: &&Parameter| {
                own.is_bookkeeping || is_mass && is_among(&own.name, PULSE_SHAPE)
            };
            let is_side = |at: usize| {
                settings
                    .side_names()
                    .any(|side| side == parameters[at].name || side.parse() == Ok(at))
            };
            let kept =
                (0..parameters.len()).filter(|&at| !is_left(&&parameters[at]) && !is_side(at));
            settings.columns = kept.map(Pick::Index).collect();
            let left =
                listed(parameters.iter().filter(is_left).map(|own| format!("{:?}", own.name)));
            notes.extend(
                (!left.is_empty())
                    .then(|| format!("columns left out as times or counters: {left}")),
            );
        }
        let names = listed(table.names.iter().flatten());
        let mut part = table.into_part(path, &settings, |name| {
            refuse!("{} has no channel {name:?}; it has {names}", path.display())
        })?;
        let channel = |name: &String| match by_name(name).map(|own| own.amplifier) {
            Some(Amplifier::Logarithmic { step, .. }) => Channel::Logarithmic(step),
            _ => Channel::Linear(if is_mass { MASS_COFACTOR } else { FLOW_COFACTOR }),
        };
        part.origin = Origin::Cytometer(part.column_names.iter().flatten().map(channel).collect());
        part.notes.extend(notes);
        Ok(part)
    }
}
