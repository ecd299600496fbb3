//! From an expression's text to its tree of nodes.

use std::cmp::Ordering;

use regex::RegexBuilder;
use sqlparser::ast::{BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments};
use sqlparser::ast::{InTarget, UnaryOperator, Value};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token};
use tidewatch_formats::FieldId;
use tidewatch_formats::text::{Caseless, trim};

use super::tokens::{at, tokenize, too_deep};
use super::{Comparison, Input, MAX_DEPTH, Node, Operator, is_true, parse_decimal};

pub(super) fn compile(text: &str, number: &mut dyn FnMut(Input) -> FieldId) -> Result<Node, String> {
    // PostgreSQL's grammar has the usual precedence of `||`. Its limit only guards its stack: `Compiler::node` has the exact one.
    let parser = Parser::new(&PostgreSqlDialect {}).with_recursion_limit(MAX_DEPTH + 8);
    let mut parser = parser.with_tokens_with_locations(tokenize(text)?);
    let parsed = parser.parse_expr().map_err(|error| match error {
        ParserError::RecursionLimitExceeded => too_deep(),
        ParserError::TokenizerError(message) | ParserError::ParserError(message) => message,
    })?;
    match parser.peek_token() {
        rest if rest.token != Token::EOF => Err(at(&rest.to_string(), rest.span.start, "follows its end")),
        _ => Compiler { number, place: Location::new(1, 1), depth: 0, in_coalesce: false }.node(&parsed),
    }
}

struct Compiler<'a> {
    number: &'a mut dyn FnMut(Input) -> FieldId,
    /// Where the last name or value was, for a message about what follows it.
    place: Location,
    depth: usize,
    in_coalesce: bool,
}

impl Compiler<'_> {
    fn node(&mut self, expr: &Expr) -> Result<Node, String> {
        // The outer parentheses and the innermost name are not levels. Each `+` of `a + b + c` is one.
        self.depth += 1;
        let node = if self.depth > MAX_DEPTH + 2 { Err(too_deep()) } else { self.any_node(expr) };
        self.depth -= 1;
        node
    }

    fn boxed(&mut self, expr: &Expr) -> Result<Box<Node>, String> {
        self.node(expr).map(Box::new)
    }

    fn nodes<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Node>, String> {
        exprs.into_iter().map(|expr| self.node(expr)).collect()
    }

    fn any_node(&mut self, expr: &Expr) -> Result<Node, String> {
        Ok(match expr {
            Expr::Nested(inner) => self.node(inner)?,
            Expr::Identifier(name) => {
                self.place = name.span.start;
                Node::Field((self.number)(Input { name: &name.value, has_fallback: self.in_coalesce }))
            }
            Expr::Value(value) => {
                self.place = value.span.start;
                self.literal(&value.value)?
            }
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => Node::Not(Box::new(self.test(expr)?)),
            Expr::UnaryOp { op: sign @ (UnaryOperator::Minus | UnaryOperator::Plus), expr } => {
                let operator = if *sign == UnaryOperator::Minus { Operator::Subtract } else { Operator::Add };
                Node::Arithmetic(Box::new([Node::Number(0.into()), self.number(expr)?]), operator)
            }
            Expr::BinaryOp { op: op @ BinaryOperator::And, .. } => Node::All(self.tests(chain(expr, op))?),
            Expr::BinaryOp { op: op @ BinaryOperator::Or, .. } => Node::Any(self.tests(chain(expr, op))?),
            Expr::BinaryOp { op: op @ BinaryOperator::StringConcat, .. } => {
                Node::Concat(self.nodes(chain(expr, op))?)
            }
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            Expr::IsNull(inner) => Node::IsNull(self.boxed(inner)?),
            Expr::IsNotNull(inner) => negated_if(true, Node::IsNull(self.boxed(inner)?)),
            Expr::In { expr, target: InTarget::List(list), negated, .. } => {
                negated_if(*negated, one_of(self.node(expr)?, self.nodes(list)?))
            }
            Expr::Between { expr, negated, low, high } => negated_if(
                *negated,
                Node::Between(Box::new([self.node(expr)?, self.node(low)?, self.node(high)?])),
            ),
            Expr::Like { negated, any: false, expr, pattern, escape_char: None } => {
                negated_if(*negated, self.matches(expr, pattern, like_as_regex)?)
            }
            Expr::Case { operand, conditions, else_result, .. } => Node::Case {
                operand: operand.as_deref().map(|it| self.boxed(it)).transpose()?,
                branches: (conditions.iter())
                    .map(|branch| Ok([self.node(&branch.condition)?, self.node(&branch.result)?]))
                    .collect::<Result<_, String>>()?,
                otherwise: else_result.as_deref().map_or(Ok(Box::new(Node::Null)), |it| self.boxed(it))?,
            },
            Expr::Function(function) => self.function(function)?,
            Expr::IsTrue(inner) | Expr::IsFalse(inner) | Expr::IsNotTrue(inner) | Expr::IsNotFalse(inner) => {
                self.node(inner)?;
                return Err(self.near("`is` goes only with `null` and `not null`"));
            }
            Expr::Tuple(values) => {
                self.nodes(values.first())?;
                return Err(
                    self.near("a comma is only for the list of `in` or of a function, and not for numbers")
                );
            }
            _ => return Err(self.near("it has something that is not part of the language")),
        })
    }

    fn near(&self, problem: &str) -> String {
        format!("{problem}, near column {}", self.place.column)
    }

    fn literal(&self, value: &Value) -> Result<Node, String> {
        Ok(match value {
            Value::Null => Node::Null,
            Value::Boolean(value) => Node::Bool(*value),
            Value::SingleQuotedString(text) => Node::Text(text.clone()),
            Value::Number(digits, _) if let Some(number) = parse_decimal(digits) => Node::Number(number),
            other => return Err(at(&other.to_string(), self.place, "is not a number of up to 28 digits")),
        })
    }

    /// An operand of `and`, `or` or `not`.
    fn test(&mut self, expr: &Expr) -> Result<Node, String> {
        match self.node(expr)? {
            Node::Text(text) if !is_true(&text) => Err(at(
                &text,
                self.place,
                "is text, and not a test. For several values, write F in ('a', 'b')",
            )),
            node => Ok(node),
        }
    }

    fn tests(&mut self, exprs: Vec<&Expr>) -> Result<Vec<Node>, String> {
        exprs.into_iter().map(|expr| self.test(expr)).collect()
    }

    /// An operand of arithmetic.
    fn number(&mut self, expr: &Expr) -> Result<Node, String> {
        match self.node(expr)? {
            Node::Text(text) if parse_decimal(&text).is_none() => {
                Err(at(&text, self.place, "is not a number. Text is joined with ||"))
            }
            node => Ok(node),
        }
    }

    fn binary(&mut self, left: &Expr, op: &BinaryOperator, right: &Expr) -> Result<Node, String> {
        use BinaryOperator::*;
        let mut arithmetic =
            |operator| Ok(Node::Arithmetic(Box::new([self.number(left)?, self.number(right)?]), operator));
        let comparison: Comparison = match op {
            Plus => return arithmetic(Operator::Add),
            Minus => return arithmetic(Operator::Subtract),
            Multiply => return arithmetic(Operator::Multiply),
            Divide => return arithmetic(Operator::Divide),
            PGRegexMatch => return self.matches(left, right, str::to_owned),
            Eq | NotEq => {
                return Ok(negated_if(*op == NotEq, one_of(self.node(left)?, vec![self.node(right)?])));
            }
            Lt => Ordering::is_lt,
            LtEq => Ordering::is_le,
            Gt => Ordering::is_gt,
            GtEq => Ordering::is_ge,
            _ => return Err(self.near(&format!("`{op}` is not part of the language"))),
        };
        let sides = [self.node(left)?, self.node(right)?];
        if matches!(left, Expr::BinaryOp { op: Lt | LtEq | Gt | GtEq, .. }) {
            return Err(self.near("comparisons can't be chained: join two with `and`, or use `between`"));
        }
        Ok(Node::Compare(Box::new(sides), comparison))
    }

    fn matches(
        &mut self,
        value: &Expr,
        pattern: &Expr,
        as_regex: fn(&str) -> String,
    ) -> Result<Node, String> {
        let (value, Node::Text(pattern)) = (self.boxed(value)?, self.node(pattern)?) else {
            return Err(self.near("`like` and `~` take a pattern in single quotes"));
        };
        let regex = RegexBuilder::new(&as_regex(&pattern)).size_limit(1 << 20).build();
        Ok(Node::Matches(
            value,
            regex.map_err(|error| at(&pattern, self.place, &format!("can't be used: {error}")))?,
        ))
    }

    fn function(&mut self, Function { name, args, .. }: &Function) -> Result<Node, String> {
        self.place = name.0.first().and_then(|part| part.as_ident()).map_or(self.place, |it| it.span.start);
        let (name, place) = (name.to_string(), self.place);
        let (least, most, takes) = match name.to_lowercase().as_str() {
            "coalesce" => (1, usize::MAX, "takes one value or more"),
            "lower" | "upper" | "length" => (1, 1, "takes one value"),
            "substr" => (2, 3, "takes a text, a place from 1, and perhaps a length"),
            _ => {
                return Err(at(
                    &name,
                    place,
                    "is not a function. There are coalesce, lower, upper, length and substr",
                ));
            }
        };
        let given = if let FunctionArguments::List(list) = args { &list.args[..] } else { &[] };
        let plain = given
            .iter()
            .map(|it| if let FunctionArg::Unnamed(FunctionArgExpr::Expr(it)) = it { Some(it) } else { None });
        let plain = plain.collect::<Option<Vec<_>>>().filter(|it| (least..=most).contains(&it.len()));
        let plain = plain.ok_or_else(|| at(&name, place, takes))?;
        Ok(match name.to_lowercase().as_str() {
            "lower" => Node::Lower(self.boxed(plain[0])?),
            "upper" => Node::Upper(self.boxed(plain[0])?),
            "length" => Node::Length(self.boxed(plain[0])?),
            "substr" => Node::Substr(self.nodes(plain)?),
            _ => {
                let outer = std::mem::replace(&mut self.in_coalesce, true);
                let values = self.nodes(plain);
                self.in_coalesce = outer;
                Node::Coalesce(values?)
            }
        })
    }
}

/// The operands of `a and b and c` or its like, in order.
fn chain<'e>(mut expr: &'e Expr, joined_by: &BinaryOperator) -> Vec<&'e Expr> {
    let mut operands = Vec::new();
    while let Expr::BinaryOp { left, op, right } = expr
        && op == joined_by
    {
        operands.push(&**right);
        expr = left;
    }
    operands.into_iter().chain([expr]).rev().collect()
}

fn negated_if(is_negated: bool, node: Node) -> Node {
    if is_negated { Node::Not(Box::new(node)) } else { node }
}

fn one_of(value: Node, choices: Vec<Node>) -> Node {
    let texts =
        choices.iter().map(|it| if let Node::Text(text) = it { Some(Caseless::new(text)) } else { None });
    match (value, texts.collect()) {
        (Node::Field(field), Some(texts)) => Node::FieldIsOneOf(field, texts),
        (value, _) => Node::In(Box::new(value), choices),
    }
}

/// `like` ignores letter case, as `=` does.
fn like_as_regex(pattern: &str) -> String {
    format!("(?is)^{}$", regex::escape(trim(pattern)).replace('_', ".").replace('%', ".*"))
}
