"""Give a recogniser's checkpoint a progression model as its prior over chord changes, from which it names the key.

python scripts/add_prior.py crf.ckpt pop [--weight 0.5]
"""

import argparse

import chordnet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recogniser")
    parser.add_argument("progression_model")
    parser.add_argument(
        "--weight", type=float, default=1.0, help="with 0, the prior names the key and leaves the chords alone"
    )
    options = parser.parse_args()
    model = chordnet.load(options.recogniser)
    model.prior.learn(chordnet.load(options.progression_model))
    model.settings["prior_weight"] = options.weight
    chordnet.save(model, options.recogniser)


if __name__ == "__main__":
    main()
