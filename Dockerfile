# docker build -t chordnet .
# docker run --rm --gpus all --user "$(id -u)" -v "$PWD:/music" chordnet recognize song.mp3
# PyTorch's wheels carry CUDA, so the host needs only its driver. Without --gpus, the CPU is used.
FROM python:3.15-slim

# Triton builds a small launcher for each kernel, and torch.compile builds C++.
RUN apt-get update && apt-get install --yes --no-install-recommends g++ && rm -r /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /tmp/source/
COPY conf /tmp/source/conf
COPY chordnet /tmp/source/chordnet
RUN pip install --no-cache-dir "/tmp/source[sweeps]" && rm -r /tmp/source

# Any user may write to the home, so that --user works too: the compiled kernels and the downloads go there.
RUN useradd --create-home --uid 1000 musician && install -d -o musician /music && chmod 1777 /home/musician
ENV HOME=/home/musician USER=musician CHORDNET_DEVICE=auto
USER musician
WORKDIR /music
ENTRYPOINT ["chordnet"]
CMD ["--help"]
