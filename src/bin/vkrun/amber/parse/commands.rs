//! `RUN`, `COPY`, `EXPECT` and `REPEAT`.

use std::cmp::Ordering;

use vkrun::{Result, Scalar};

use super::Parser;
use crate::{
    amber::{
        lexer::{number, unknown},
        script::{Check, Measure, Relation, Repeat, ScriptCommand, Tolerance},
        types::{DataType, bits},
    },
    data::as_f64,
    error::require,
};

/// The most commands that a script may run, with every repetition counted.
const MAX_COMMANDS: u64 = 1_000_000;

const RELATIONS: [Relation; 6] = [
    Relation("EQ", |order| order == Some(Ordering::Equal)),
    Relation("NE", |order| order != Some(Ordering::Equal)),
    Relation("LT", |order| order.is_some_and(Ordering::is_lt)),
    Relation("LE", |order| order.is_some_and(Ordering::is_le)),
    Relation("GT", |order| order.is_some_and(Ordering::is_gt)),
    Relation("GE", |order| order.is_some_and(Ordering::is_ge)),
];

impl Parser<'_> {
    pub(super) fn single(&mut self, word: &str) -> Result<()> {
        let commands = vec![self.command(word, 1)?];
        self.script.repeats.push(Repeat { times: 1, commands });
        Ok(())
    }

    pub(super) fn repeat(&mut self) -> Result<()> {
        let (times, mut commands) = (self.words.count()?, Vec::new());
        require!(times > 0, "REPEAT needs a count above 0");
        self.words.end()?;
        while let Some(word) = self.words.next_in("REPEAT")? {
            commands.push(self.command(word, times)?);
            self.words.end()?;
        }
        require!(!commands.is_empty(), "REPEAT needs a command");
        self.script.repeats.push(Repeat { times, commands });
        Ok(())
    }

    fn command(&mut self, word: &str, times: u32) -> Result<(usize, ScriptCommand)> {
        self.commands += u64::from(times);
        require!(self.commands <= MAX_COMMANDS, "a script may run at most {MAX_COMMANDS} commands");
        let (line, words) = (self.words.line(), &mut self.words);
        let command = match word {
            "RUN" => {
                words.eat("TIMED_EXECUTION");
                let pipeline = self.pipelines.find(words)?;
                ScriptCommand::Run {
                    pipeline,
                    groups: [words.count()?, words.count()?, words.count()?],
                }
            }
            "COPY" => {
                let from = self.buffers.find(words)?;
                words.keyword("TO")?;
                let to = self.buffers.find(words)?;
                require!(from != to, "a buffer cannot be copied to itself");
                self.check_alike(from, to)?;
                ScriptCommand::Copy { from, to }
            }
            "EXPECT" => {
                let buffer = self.buffers.find(words)?;
                ScriptCommand::Expect { buffer, check: self.check(buffer)? }
            }
            _ => return Err(unknown(word, ["RUN", "COPY", "EXPECT", "END"])),
        };
        Ok((line, command))
    }

    fn check_alike(&self, a: usize, b: usize) -> Result<()> {
        let [a, b] = [a, b].map(|index| &self.script.buffers[index]);
        let shape = |ty: &DataType| (ty.scalar, ty.numbers(), ty.stride());
        require!(shape(&a.ty) == shape(&b.ty), "`{}` and `{}` differ in type", a.name, b.name);
        Ok(())
    }

    fn check(&mut self, buffer: usize) -> Result<Check> {
        let measure: fn(f64) -> Measure = match self.words.word("IDX or a comparison")? {
            "IDX" => return self.probe(buffer),
            "EQ_BUFFER" => {
                let other = self.other_buffer(buffer)?;
                return Ok(Check::Buffer { other, measure: Measure::Equal });
            }
            "RMSE_BUFFER" => Measure::RootMeanSquare,
            "EQ_HISTOGRAM_EMD_BUFFER" => Measure::Histogram,
            word => {
                let known = ["IDX", "EQ_BUFFER", "RMSE_BUFFER", "EQ_HISTOGRAM_EMD_BUFFER"];
                return Err(unknown(word, known));
            }
        };
        let other = self.other_buffer(buffer)?;
        self.words.keyword("TOLERANCE")?;
        Ok(Check::Buffer { other, measure: measure(as_f64(self.words.number()?)) })
    }

    fn other_buffer(&mut self, buffer: usize) -> Result<usize> {
        let other = self.buffers.find(&mut self.words)?;
        self.check_alike(buffer, other)?;
        Ok(other)
    }

    fn probe(&mut self, buffer: usize) -> Result<Check> {
        let x: u32 = self.words.count()?;
        if self.words.at_number() {
            let corner = [x, self.words.count()?];
            return self.pixels(corner);
        }
        let tolerances = self.tolerances()?;
        let relation = self.words.choice(&RELATIONS.map(|relation| (relation.0, relation)))?;
        require!(tolerances.is_empty() || relation.0 == "EQ", "TOLERANCE goes only with EQ");
        let (ty, mut values) = (self.script.buffers[buffer].ty.scalar, Vec::new());
        while values.is_empty() || self.words.peek().is_some() {
            values.push(Scalar::from_bits(bits(self.words.number()?, ty)?, ty));
        }
        Ok(Check::Values { offset: x as usize, relation, values, tolerances })
    }

    fn pixels(&mut self, corner: [u32; 2]) -> Result<Check> {
        let size = [self.words.labelled("SIZE")?, self.words.count()?];
        require!(!size.contains(&0), "SIZE covers no pixel");
        let channels = self.words.choice(&[("EQ_RGB", 3), ("EQ_RGBA", 4)])?;
        let color = (0..channels).map(|_| self.words.count::<u8>()).collect::<Result<_>>()?;
        Ok(Check::Pixels { corner, size, color, tolerances: self.tolerances()? })
    }

    fn tolerances(&mut self) -> Result<Vec<Tolerance>> {
        let mut tolerances = Vec::new();
        if !self.words.eat("TOLERANCE") {
            return Ok(tolerances);
        }
        while let Some(word) = self.words.peek()
            && let Ok(amount) = number(word.trim_end_matches('%')).map(as_f64)
        {
            self.words.next();
            require!(
                amount >= 0.0 && tolerances.len() < 4,
                "TOLERANCE takes 1 to 4 amounts from 0 up"
            );
            let is_percent = word.ends_with('%') || self.words.eat("%");
            tolerances
                .push(if is_percent { Tolerance::Percent } else { Tolerance::Absolute }(amount));
        }
        require!(!tolerances.is_empty(), "TOLERANCE needs an amount");
        Ok(tolerances)
    }
}
