"""Each shows in the --help of the command that it names."""

EXAMPLES = """\
earshot run
earshot run --config den.toml --set listen.mode=wake
earshot ask question.wav --out reply.wav
earshot ask --text "What time is it?" --json
earshot understand "Wake me at half past six"
earshot understand - --json < requests.txt
earshot say "Dinner is ready."
earshot say --urgent "Leave the building."
earshot say "Hello." --out hello.wav
earshot status
earshot status --json
earshot volume
earshot volume 60
earshot mute on
earshot mute off
earshot listen
earshot reload
sudo earshot setup
sudo earshot setup microphone speaker
sudo earshot setup -y --llm qwen --llm-model NAME --llm-key-file key.txt
earshot provision den.toml
sudo earshot doctor
sudo earshot doctor --listen
earshot doctor --json --set llm.model=another
sudo earshot bundle
earshot bundle --log earshot.log --out /tmp
earshot monitor
earshot monitor --seconds 60 > watched.txt
earshot turns
earshot turns --last 50 --json
earshot turns c79ce147-3
earshot replay
earshot replay traces/00000002-answered-c79ce147-3.jsonl
earshot replay c79ce147-3 --what-if --set turn.patience=patient
earshot config check --config den.toml
earshot config show --changed
earshot models pull
earshot models pull --from /media/usb/models
earshot models list
earshot memory list
earshot memory erase
earshot bench --turns 10
earshot bench --versus turn.think_early=false
earshot fleet enroll speakers.csv --broker mqtts://HOST:8883 --ca ca.pem
earshot fleet retire room-12
earshot fleet list --unwell
earshot fleet watch --group ward
earshot fleet send group:ward say text="Lunch is ready"
earshot fleet resend
earshot fleet rollout all update version=1.4.0 url=https://HOST/FILE
earshot fleet export --listen 127.0.0.1:9788
earshot update
earshot update earshot-1.4.0-aarch64-py3.11.release
earshot demo
earshot completion bash > /etc/bash_completion.d/earshot
earshot completion zsh > /usr/local/share/zsh/site-functions/_earshot
""".splitlines()
