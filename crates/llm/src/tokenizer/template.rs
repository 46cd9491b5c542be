//! Chat templates, in the dialect of Jinja that the `transformers` library runs.

use jiff::{Zoned, fmt::strtime};
use minijinja::{Environment, Error, ErrorKind, Value, context, syntax::SyntaxConfig};

/// A template comes with the model, so it must not be able to run for ever.
const MAX_INSTRUCTIONS: u64 = 2_000_000;

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// `system`, `user` or `assistant`.
    pub role: &'static str,
    /// What is said.
    pub content: String,
}

fn raise_exception(message: String) -> Result<Value, Error> {
    Err(Error::new(ErrorKind::InvalidOperation, message))
}

fn strftime_now(format: &str) -> Result<String, Error> {
    strtime::format(format, &Zoned::now())
        .map_err(|error| Error::new(ErrorKind::InvalidOperation, error.to_string()))
}

pub fn render(
    source: &str,
    messages: &[Message],
    bos_token: &str,
    eos_token: &str,
) -> Result<String, Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_fuel(Some(MAX_INSTRUCTIONS));
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function("raise_exception", raise_exception);
    environment.add_function("strftime_now", strftime_now);
    let messages: Value = messages
        .iter()
        .map(|message| context! { role => message.role, content => message.content.as_str() })
        .collect();
    let variables = context! {
        messages, bos_token, eos_token, add_generation_prompt => true, tools => (), documents => (),
    };
    environment.render_str(source, variables)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(source: &str) -> Result<String, Error> {
        let message = |role, content: &str| Message { role, content: content.to_owned() };
        render(source, &[message("user", " a<b "), message("assistant", "c")], "<s>", "</s>")
    }

    #[test]
    fn blocks_leave_no_blank_lines_and_strings_have_their_python_methods() {
        let source = "{{ bos_token }}
            {%- for m in messages %}
                {% if m.role.startswith('a') %}{% break %}{% endif %}
{{ m['content'].strip() + eos_token }}
            {% endfor %}
            {% if add_generation_prompt and tools is none %}{{ [1] | tojson }}{% endif %}";
        assert_eq!(run(source).unwrap(), "<s>a<b</s>\n[1]");
    }

    #[test]
    fn a_template_can_refuse_a_conversation() {
        let error = run("{{ raise_exception('roles must alternate') }}").unwrap_err();
        assert!(error.to_string().contains("roles must alternate"), "{error}");
    }

    #[test]
    fn a_template_can_tell_the_date() {
        let today = || Zoned::now().strftime("%d %b %Y").to_string();
        let (before, text, after) = (today(), run("{{ strftime_now('%d %b %Y') }}"), today());
        assert!([before, after].contains(&text.unwrap()));
    }

    #[test]
    fn an_endless_template_is_stopped() {
        let source =
            "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
        assert_eq!(run(source).unwrap_err().kind(), ErrorKind::OutOfFuel);
    }
}
