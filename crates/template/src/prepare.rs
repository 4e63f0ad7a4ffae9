//! Parses a template, checks its function names, and weaves the meter into it.
//!
//! The engine gives no line for an error at run time, finds an unknown function only when it is called, and has no
//! maps that change in place. All three are mended here, in the syntax tree.

use std::mem;

use gotmpl::TemplateError;
use gotmpl::parse::{ActionNode, CommandNode, Expr, ListNode, Node, Number, Parser, PipeNode, Pos, SmolStr};

use crate::meter::{AT_LINE, ITEM_BYTES, REQUIRE, WEIGH};
use crate::{Error, MAIN, functions};

/// In Sprig, these change the map that they are given.
const CHANGING: [&str; 4] = ["set", "unset", "merge", "mergeOverwrite"];
/// Sprig has these, but each run would give another revision.
const UNSTEADY: [&str; 9] = ["now", "date", "ago", "rand", "uuid", "gen", "shuffle", "env", "expandenv"];
/// The parser recurses for each `else if`, and does not count that as nesting.
const MOST_ELSES: usize = 2000;
/// Of a function's name that could be a slip of the finger.
const LONGEST_NAME: usize = 64;

/// Each template in `source` by name, the outer one last.
pub fn parse(source: &str) -> Result<Vec<(SmolStr, ListNode)>, Error> {
    check_elses(source)?;
    let (main, defined) = Parser::new(source, "{{", "}}").and_then(Parser::parse).map_err(|error| match error {
        TemplateError::Parse { line, message, .. } | TemplateError::Lex { line, message, .. } => {
            Error { line, message }
        }
        other => Error { line: 1, message: other.to_string() },
    })?;
    let mut templates: Vec<_> = defined.into_iter().map(|it| (it.name, it.body)).collect();
    templates.push((MAIN.into(), main));
    templates.iter_mut().try_for_each(|(_, body)| list(body))?;
    Ok(templates)
}

fn check_elses(source: &str) -> Result<(), Error> {
    let is_action = |at: &usize| source[..*at].trim_end().trim_end_matches('-').ends_with("{{");
    let Some(at) = source.match_indices("else").map(|(at, _)| at).filter(is_action).nth(MOST_ELSES) else {
        return Ok(());
    };
    let message = format!("a template may have {MOST_ELSES} `else` actions; look the value up in a dict instead");
    Err(Error { line: source[..at].matches('\n').count() + 1, message })
}

fn list(body: &mut ListNode) -> Result<(), Error> {
    // The first marker makes even an empty loop cost something.
    let text_bytes = body.nodes.iter().map(|node| if let Node::Text(it) = node { it.text.len() } else { 0 }).sum();
    let nodes = mem::replace(&mut body.nodes, vec![marker(body.pos, text_bytes)]);
    for mut node in nodes {
        let head = match &mut node {
            Node::Action(action) => Some(&mut action.pipe),
            Node::Template(call) => {
                body.nodes.push(marker(call.pos, call.name.len()));
                call.pipe.as_mut()
            }
            Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
                list(&mut branch.body)?;
                branch.else_body.iter_mut().try_for_each(list)?;
                Some(&mut branch.pipe)
            }
            Node::List(inner) => list(inner).map(|()| None)?,
            Node::Text(_) | Node::Define(_) | Node::Break(_) | Node::Continue(_) => None,
        };
        if let Some(head) = head {
            body.nodes.push(marker(head.pos, size(head)));
            if let Some(mut assignment) = split_off_change(head) {
                pipeline(&mut assignment, true)?;
                body.nodes.push(Node::Action(ActionNode { pos: head.pos, pipe: assignment }));
            }
            pipeline(head, false)?;
        }
        body.nodes.push(node);
    }
    Ok(())
}

/// What is spelt out in an action is worked through each time that it runs.
fn size(pipe: &PipeNode) -> usize {
    let arguments = pipe.commands.iter().flat_map(|command| &command.args);
    names_size(&pipe.decl) + arguments.map(|argument| ITEM_BYTES + argument_size(argument)).sum::<usize>()
}

fn argument_size(argument: &Expr) -> usize {
    match argument {
        Expr::String(_, text) => text.len(),
        Expr::Field(_, fields) => names_size(fields),
        Expr::Variable(_, name, fields) => name.len() + names_size(fields),
        Expr::Pipe(_, pipe) => size(pipe),
        Expr::Chain(_, inner, fields) => argument_size(inner) + names_size(fields),
        Expr::Dot(_) | Expr::Identifier(..) | Expr::Number(..) | Expr::Bool(..) | Expr::Nil(_) => 0,
    }
}

fn names_size(names: &[SmolStr]) -> usize {
    names.iter().map(|name| ITEM_BYTES + name.len()).sum()
}

/// Turns `set $map KEY VALUE` into an assignment to `$map`, and leaves `$map` in its place.
fn split_off_change(pipe: &mut PipeNode) -> Option<PipeNode> {
    let (index, name) = pipe.commands.iter().enumerate().find_map(|(index, command)| match &command.args[..] {
        [Expr::Identifier(_, function), Expr::Variable(_, name, fields), ..]
            if CHANGING.contains(&function.as_str()) && fields.is_empty() =>
        {
            Some((index, name.clone()))
        }
        _ => None,
    })?;
    let variable = CommandNode { pos: pipe.pos, args: vec![Expr::Variable(pipe.pos, name.clone(), Vec::new())] };
    let commands = pipe.commands.splice(..=index, [variable]).collect();
    Some(PipeNode { pos: pipe.pos, decl: vec![name], commands, is_assign: true })
}

fn pipeline(pipe: &mut PipeNode, ends_in_change: bool) -> Result<(), Error> {
    let commands = mem::take(&mut pipe.commands);
    let count = commands.len();
    for (index, mut command) in commands.into_iter().enumerate() {
        if let [Expr::Identifier(pos, function), target, ..] = &command.args[..]
            && CHANGING.contains(&function.as_str())
            && !matches!(target, Expr::Pipe(..) | Expr::Identifier(..))
            && !(ends_in_change && index + 1 == count)
        {
            let message =
                format!("{function} changes only a variable, in an action of its own: `$_ := {function} $map …`");
            return Err(Error { line: pos.line, message });
        }
        for (place, argument) in command.args.iter_mut().enumerate() {
            let is_stored_value = matches!(argument, Expr::Dot(_) | Expr::Field(..) | Expr::Variable(..));
            expression(argument)?;
            if place > 0 && is_stored_value {
                let pos = argument.pos();
                *argument = Expr::Pipe(pos, call(pos, WEIGH, argument.clone()));
            }
        }
        let pos = command.pos;
        pipe.commands.extend([command, CommandNode { pos, args: vec![Expr::Identifier(pos, WEIGH.into())] }]);
    }
    Ok(())
}

fn expression(argument: &mut Expr) -> Result<(), Error> {
    match argument {
        Expr::Identifier(pos, name) if functions::names().all(|known| known != name) => {
            Err(Error { line: pos.line, message: unknown(name) })
        }
        Expr::Pipe(_, pipe) => pipeline(pipe, false),
        Expr::Chain(_, inner, _) => expression(inner),
        _ => {
            require_parent(argument);
            Ok(())
        }
    }
}

/// As in Helm, `.a.b` is an error if there is no `.a`, and `(.a).b` is not. A script must not run with such a hole.
fn require_parent(argument: &mut Expr) {
    let (pos, mut parent) = (argument.pos(), argument.clone());
    let (root, fields) = match &mut parent {
        Expr::Field(_, fields) => ("", fields),
        Expr::Variable(_, name, fields) => (name.as_str(), fields),
        _ => return,
    };
    let Some(last) = fields.pop().filter(|_| !fields.is_empty()) else { return };
    let name = Expr::String(pos, format!("{root}.{}", fields.join(".")).into());
    let mut check = call(pos, REQUIRE, parent);
    check.commands[0].args.push(name);
    *argument = Expr::Chain(pos, Box::new(Expr::Pipe(pos, check)), vec![last]);
}

fn unknown(name: &str) -> String {
    let name = &name[..name.floor_char_boundary(LONGEST_NAME)];
    let nearest = functions::names().map(|known| (strsim::damerau_levenshtein(name, known), known)).min();
    let cure = match nearest {
        _ if UNSTEADY.iter().any(|prefix| name.starts_with(prefix)) => {
            "its result would differ each time, so compute it in the script".into()
        }
        Some((distance, known)) if distance <= 2 => format!("did you mean {known}?"),
        _ => "docs/scripts.md lists those that are, and {{ \"{{\" }} prints two braces".into(),
    };
    format!("function {name:?} is not defined; {cure}")
}

fn marker(pos: Pos, size: usize) -> Node {
    let number = |number: usize| Expr::Number(pos, Number::Int(number.try_into().unwrap_or(i64::MAX)));
    let mut pipe = call(pos, AT_LINE, number(pos.line));
    pipe.commands[0].args.push(number(size));
    Node::Action(ActionNode { pos, pipe })
}

fn call(pos: Pos, function: &str, argument: Expr) -> PipeNode {
    let command = CommandNode { pos, args: vec![Expr::Identifier(pos, function.into()), argument] };
    PipeNode { pos, decl: Vec::new(), commands: vec![command], is_assign: false }
}
